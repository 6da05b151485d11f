<?xml version="1.0"?>
<package format="3">
  <name>lidar_sr_ros</name>
  <version>0.2.0</version>
  <description>Learned lidar upsampling for ROS 2: 16 beams in; 64, 128 or 256 out</description>
  <maintainer email="maintainers@lidar-sr-ros.invalid">The lidar_sr_ros project</maintainer>
  <license>Apache-2.0</license>

  <!-- ONNX Runtime is left out, so that rosdep never replaces a GPU build: see docs/install.md. -->
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-transforms3d</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_ros</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
