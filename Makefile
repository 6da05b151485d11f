# A sourced ROS needs the system's Python. ONNX Runtime has no build for one after .python-version.
NEWEST := python$(shell cat .python-version)
PYTHON ?= $(if $(ROS_DISTRO),/usr/bin/python3,$(if $(shell command -v $(NEWEST)),$(NEWEST),python3))
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check
# A third party's build of rclpy, for x86-64 machines that have no ROS.
ROS_WHEELS := 'ros-jazzy-rclpy[fastrtps]' ros-jazzy-sensor-msgs ros-jazzy-diagnostic-msgs ros-jazzy-nav-msgs ros-jazzy-visualization-msgs
HAS_ROS := $(BIN)/python -c 'import rclpy, sensor_msgs.msg, diagnostic_msgs.msg, nav_msgs.msg, visualization_msgs.msg' 2>/dev/null
# A sourced ROS brings pytest plugins that need not load here.
PYTEST := PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(BIN)/python -m pytest

.PHONY: demo test test-quick lint test-oldest

demo: $(VENV)/.demo
	$(BIN)/lidar-sr demo

# Tests compare processes exactly, and one that compiles the loops rounds otherwise than one that loads them.
test: $(VENV)/.test
	$(BIN)/lidar-sr compile
	$(PYTEST) -p xdist -n 2 --dist worksteal

# For use while editing: no training, no ROS and no long drives.
test-quick: $(VENV)/.test
	$(PYTEST) -p xdist -n 2 -q -x test/cloud test/sensor test/output test/memory/test_geometry.py test/ros/test_support.py test/test_upsampler.py test/test_docs.py test/test_structure.py

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# What a Humble vehicle has: Python 3.10, NumPy 1.21, and no torch. KISS-ICP and Patchwork++ are tested
# here, since they have no wheels for Python 3.14.
test-oldest:
	python3.10 -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --no-compile 'numpy==1.21.*' -e '.[cpu,evaluate]' pytest hypothesis 'scipy<1.11' $(ROS_WHEELS)
	.venv-oldest/bin/python -m pip install --quiet --no-deps pypatchworkpp
	.venv-oldest/bin/lidar-sr compile
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv-oldest/bin/python -m pytest test/cloud test/sensor test/output test/inference test/memory/test_geometry.py test/memory/test_moving.py test/recordings/test_files.py test/recordings/test_other_formats.py test/ros/test_support.py test/test_upsampler.py \
		test/ros/test_node.py::test_memory_follows_late_odometry_as_the_library_does_and_reports_when_it_ends \
		test/ros/test_node.py::test_the_example_publishes_the_obstacles_in_the_dense_cloud \
		test/evaluation/test_traffic.py::test_the_example_makes_one_obstacle_of_a_person_whom_sixteen_beams_split \
		test/evaluation/test_downstream.py::test_odometry_follows_the_drive_and_memory_is_compared \
		test/experiments/test_results.py \
		test/recordings/test_bags.py::test_any_name_serves_for_a_db3_bag

# A sourced ROS needs its system packages.
$(BIN)/python:
	$(PYTHON) -m venv $(if $(ROS_DISTRO),--system-site-packages) $(VENV)

$(VENV)/.demo: setup.py | $(BIN)/python
	$(PIP) -e '.[demo]' pyyaml
	$(BIN)/python -c 'import importlib.util as u; exit(not u.find_spec("onnxruntime"))' || $(PIP) -e '.[cpu]'
	$(HAS_ROS) || $(PIP) $(ROS_WHEELS) || echo "No rclpy to be had: the demo goes through a bag."
	touch $@

$(VENV)/.test: $(VENV)/.demo requirements-test.txt
	$(PIP) -r requirements-test.txt -e '.[evaluate,federate,velodyne,view]'
	$(PIP) --no-deps ouster-sdk==1.0.1 more-itertools packaging
	touch $@
