import pytest

torch = pytest.importorskip("torch")
from lidar_sr_ros.networks import ARCHITECTURES
from lidar_sr_ros.training import recipe

PUBLISHED_MILLIONS = {"sr-resnet": 1.264, "usrnet": 17.023, "unet": 31.042, "fl-sr": 0.149}


def test_the_command_offers_every_architecture():
    assert ARCHITECTURES.keys() - {"fast without intensity", "fusion of ranges"} == set(
        recipe.ARCHITECTURES
    )


@pytest.mark.parametrize("name", PUBLISHED_MILLIONS)
def test_a_rival_has_the_published_size_and_learns_at_any_shape(name):
    network = ARCHITECTURES[name]()
    weights = sum(each.numel() for each in network.parameters())
    assert weights / 1e6 == pytest.approx(PUBLISHED_MILLIONS[name], rel=0.005)
    for beams, scale, width in ((5, 4, 19), (4, 8, 16)):
        altitude = (
            torch.linspace(0.3, -0.3, beams * scale).reshape(1, beams, scale).expand(2, -1, -1)
        )
        loss, error = network.training_loss(
            {"dense": 5 + torch.rand(2, beams, scale, width), "altitude": altitude}
        )
        assert loss.item() == pytest.approx(error.item() / 100, rel=1e-4)
    loss.backward()
    idle = {key for key, each in network.named_parameters() if each.grad is None}
    assert idle <= {"alpha", "log_beta"}
