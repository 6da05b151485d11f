"""Table 2 and Figure 8 of the FOTV-HQS paper: every network, trained for the same time."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import median_filter

from lidar_sr_ros.evaluation.totals import mean_of
from lidar_sr_ros.evaluation.withholding import Task
from lidar_sr_ros.experiments.options import COMPARED, ReproduceOptions
from lidar_sr_ros.experiments.papers import UNIT, Figures, Scored, markdown, save
from lidar_sr_ros.inference import classical
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.training import checking
from lidar_sr_ros.training.recipe import Recipe
from lidar_sr_ros.training.run import run
from lidar_sr_ros.training.synthetic import simulated_tasks
from lidar_sr_ros.upsampler import Upsampler

# PSNR, SSIM, EPI, MSE and MAE in Xi et al., 2024.
PUBLISHED = {
    (4, "bilinear"): (21.7155, 0.7138, 0.2868, 0.0078, 0.0306),
    (4, "bicubic"): (21.4153, 0.7124, 0.2617, 0.0083, 0.0318),
    (4, "sr-resnet"): (22.3703, 0.7682, 0.3385, 0.0066, 0.0250),
    (4, "usrnet"): (22.1984, 0.7085, 0.3311, 0.0069, 0.0379),
    (4, "unet"): (22.2991, 0.7703, 0.3329, 0.0068, 0.0223),
    (4, "fl-sr"): (22.4562, 0.9382, 0.3445, 0.0066, 0.0223),
    (4, "paper"): (22.7895, 0.9346, 0.3691, 0.0061, 0.0212),
    (8, "sr-resnet"): (12.3333, 0.5095, 0.1054, 0.0589, 0.1685),
    (8, "usrnet"): (14.2922, 0.6582, 0.1520, 0.0414, 0.1248),
    (8, "unet"): (21.4592, 0.8840, 0.2302, 0.0078, 0.0528),
    (8, "fl-sr"): (24.1320, 0.9300, 0.4331, 0.0044, 0.0275),
    (8, "paper"): (24.7658, 0.9364, 0.4730, 0.0038, 0.0219),
    (16, "sr-resnet"): (14.5289, 0.5656, 0.1809, 0.0357, 0.1311),
    (16, "usrnet"): (4.3081, 0.3227, 0.0839, 0.3710, 0.5504),
    (16, "unet"): (16.5945, 0.7319, 0.2011, 0.0233, 0.0987),
    (16, "fl-sr"): (22.8832, 0.9098, 0.3462, 0.0057, 0.0369),
    (16, "paper"): (24.2554, 0.9205, 0.4482, 0.0042, 0.0298),
}
_COLUMNS = {"psnr": (1, 2), "ssim": (1, 3), "epi": (1, 3), "mse": (UNIT**2, 4), "mae": (UNIT, 4)}
_SIMULATED_SCANS = 4
_SIMULATED_SEED = 2**31


def _interpolated(method: str, scored: Scored) -> Figures:
    upsampler = Upsampler(model=method, warm_up=False)

    def predict(task: Task) -> Prediction:
        return upsampler.upsample(task.scan, outputs=()).prediction

    return mean_of([checking.figures([*map(predict, each)], each) for each in scored.groups])


def _row(scale: int, name: str, figures: Figures) -> list[str]:
    published = PUBLISHED.get((scale, name))
    cells = [f"x{scale}", f"`{name}`"]
    for index, (key, (unit, digits)) in enumerate(_COLUMNS.items()):
        theirs = f" ({published[index]:.{digits}f})" if published else ""
        cells.append(f"{figures[key] / unit:.{digits}f}{theirs}")
    return [*cells, f"{figures['ghosts']:.1%}"]


def reproduce(options: ReproduceOptions, folder: Path) -> None:
    """Train and score each network.

    Its checkpoint is one that `lidar-sr train` would write, and resumes.
    """
    scored = {scale: Scored.of(options.score, 16 * scale) for scale in (4, 8)}
    count = min(_SIMULATED_SCANS, options.scans // 5)
    scored[16] = Scored([simulated_tasks(1, _SIMULATED_SEED + n, beams=256) for n in range(count)])
    scored = {scale: each for scale, each in scored.items() if each}
    results = {
        m: {s: _interpolated(m, each) for s, each in scored.items()} for m in classical.METHODS
    }
    budgets = [["Network", "Weights", "Steps"]]
    plot = Figure((8, 4), layout="constrained")
    axes = plot.subplots()
    for name in options.architectures or COMPARED:
        recipe = Recipe(
            name,
            minutes=options.minutes,
            scans=options.scans,
            data=options.data,
            holdout=0,
            scales=(4, 8, 16),
        )
        trained = run(recipe, folder / f"{name}.ckpt")
        network = trained.network()
        results[name] = {scale: each.score(network) for scale, each in scored.items()}
        weights = sum(each.numel() for each in network.parameters())
        budgets.append([f"`{name}`", f"{weights / 1e6:.3f}M", f"{trained.step:,}"])
        seconds, error = np.reshape(trained.curve, (-1, 2)).T
        # A few crops say little, so each point is a median with its neighbours.
        axes.plot(seconds / 60, median_filter(error, 7, mode="mirror") / UNIT, label=name)
    axes.set(xlabel="minutes of training", ylabel="L1 of the new rows, on the training crops")
    axes.legend()
    rows = [_row(scale, name, each[scale]) for scale in scored for name, each in results.items()]
    counts = ", ".join(f"{len(each)} at x{scale}" for scale, each in scored.items())
    text = [
        f"{options.minutes:g} minutes each. Scans scored: {counts}. The paper's figures are in brackets.",
        markdown(
            [["Scale", "Method", *(key.upper() for key in _COLUMNS), "Off the surface"], *rows]
        ),
        markdown(budgets),
    ]
    save(folder, "comparison", "\n\n".join(text), results, plot)
