"""The escape time against ln N, from N = 10² to 10⁹: prediction and two engines."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import stats

from tutee import committee
from tutee.experiments.families import Groups
from tutee.experiments.file import Experiment
from tutee.plots import style
from tutee.published.claims import Claim, Published, verdict

_SIZES = [10**power for power in (2, 3, 4, 5, 7, 9)]
_EXACT_SIZES = _SIZES[:3]
_ENGINES = {"overlaps": ("exact engine", style.VERMILION), "diffusion": ("diffusion", style.BLUE)}


def _by_size(parts: list[xr.DataArray], sizes: list[int]) -> xr.Dataset:
    coordinate = xr.DataArray(sizes, dims="n_inputs", name="n_inputs")
    return xr.concat(parts, coordinate, join="outer").to_dataset()


def _compute(experiment: Experiment, full: bool) -> Groups:
    model, run = experiment.model, experiment.run
    predicted = [committee.predict_escape(model, n_inputs=size) for size in _SIZES]
    level, rate = predicted[0].level.item(), predicted[0].rate.item()
    groups = experiment.compute()
    groups["predicted"] = _by_size([each.escape_time for each in predicted], _SIZES)
    groups["predicted"].attrs["rate"] = rate
    for engine, sizes in (("overlaps", _EXACT_SIZES), ("diffusion", _SIZES)):
        times = []
        for size, expected in zip(sizes, predicted, strict=False):
            dear = engine == "overlaps" and size > run.n_inputs
            replicas = run.replicas * (8 if full else 1) // (2 if dear else 1)
            runs = committee.simulate(
                model,
                alpha=np.arange(0, expected.mean_time.item() + 12 / rate, 3),
                n_inputs=size,
                replicas=replicas,
                seed=(run.seed + size) % 2**63,  # the sizes are independent of each other
                engine=engine,  # type: ignore[arg-type]
                threads=run.threads,
            )
            times.append(committee.escape_times(runs, level=level))
        groups[engine] = _by_size(times, sizes)
    return groups


def _times(group: xr.Dataset, size: int) -> np.ndarray:
    values = group.escape_time.sel(n_inputs=size).values
    return values[~np.isnan(values)]  # ensembles differ in size; inf, for never, stays


def _means(group: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    samples = [_times(group, size) for size in group.n_inputs.values]
    return np.array([x.mean() for x in samples]), np.array([stats.sem(x) for x in samples])


def _judge(groups: Mapping[str, xr.Dataset]) -> list[Claim]:
    predicted = _means(groups["predicted"])[0]
    claims = []
    for engine, (label, _) in _ENGINES.items():
        mean, error = _means(groups[engine])
        miss, sizes = abs(mean - predicted[: len(mean)]), groups[engine].n_inputs.values
        never = int(np.isinf(groups[engine].escape_time).sum())
        claims.append(
            Claim(
                f"The predicted mean escape time is that of the {label} runs.",
                f"from N = {sizes[0]:.0e} to {sizes[-1]:.0e} they differ by at most "
                f"{(miss / mean).max():.1%}, or {(miss / error).max():.1f} standard errors; "
                f"{never} runs never escaped.",
                verdict((miss < 4.5 * error).all(), (miss < 0.05 * mean).all()),
            )
        )
    pairs = ([_times(groups[engine], size) for engine in _ENGINES] for size in _EXACT_SIZES[1:])
    chance = min(stats.ks_2samp(*pair).pvalue for pair in pairs)
    slope = np.polyfit(np.log(_SIZES), _means(groups["diffusion"])[0], 1)[0]
    expected = 1 / (2 * groups["predicted"].attrs["rate"])
    return [
        *claims,
        Claim(
            "The two engines give the same distribution at N = 1000 and 10000.",
            f"the smaller Kolmogorov-Smirnov p-value is {chance:.2g}.",
            verdict(chance > 1e-3),
        ),
        Claim(
            "The plateau lasts ln N/(2λ), plus a constant.",
            f"the slope against ln N is {slope:.2f}; 1/(2λ) is {expected:.2f}.",
            verdict(abs(slope / expected - 1) < 0.03, abs(slope / expected - 1) < 0.15),
        ),
    ]


def _draw(groups: Mapping[str, xr.Dataset]) -> Figure:
    figure, (means, survival) = style.panels(1, 2)
    predicted, x = groups["predicted"].escape_time, np.log(_SIZES)
    low, high = predicted.quantile([0.16, 0.84], "sample").values
    means.plot(x, predicted.mean("sample"), color=style.BLACK, label="predicted mean")
    means.fill_between(x, low, high, color=style.GREY, alpha=0.2, lw=0, label="central 68%")
    for n, (engine, (label, colour)) in enumerate(_ENGINES.items()):
        mean, error = _means(groups[engine])
        options: dict[str, Any] = {"marker": style.MARKERS[n], **style.POINTS}
        options["label"] = f"{label}, mean ± s.e."
        means.errorbar(x[: len(mean)] + 0.16 * (n - 0.5), mean, error, color=colour, **options)
    means.set(xlabel=r"$\ln N$", ylabel=r"escape time $\alpha$")
    top = means.secondary_xaxis("top")
    top.set_ticks(x, [rf"$10^{{{power:.0f}}}$" for power in np.log10(_SIZES)])
    style.legend(means)

    lines = {"predicted": ("predicted", style.BLACK)} | _ENGINES
    for size in (10**2, 10**4, 10**9):
        for name, (_, colour) in lines.items():
            if size in groups[name].n_inputs:
                times, dashes = _times(groups[name], size), "--" if name == "predicted" else "-"
                survival.ecdf(times, complementary=True, color=colour, linestyle=dashes, lw=1.1)
        middle = predicted.sel(n_inputs=size).median().item()
        label = rf"$N = 10^{{{np.log10(size):.0f}}}$"
        survival.text(middle, 1.02, label, fontsize=8, horizontalalignment="right")
    survival.set(xlabel=r"$\alpha$ = examples / $N$", ylabel="fraction still on the plateau")
    survival.set_xlim(0, 1.5 * predicted[-1].mean().item())
    handles = [Line2D([], [], color=colour, label=label) for label, colour in lines.values()]
    handles[0].set_linestyle("--")
    style.legend(survival, handles=handles, loc="center right")
    return figure


_CAPTION = (
    "(a) The time at which runs leave the plateau, against the logarithm of the input dimension "
    "N. The prediction is a straight line; the band holds 68% of single runs.\n"
    "(b) The share of the runs that are still on the plateau. A larger N shifts the whole curve "
    "to later times, and hardly changes its shape."
)

EXPERIMENT = Published(_compute, _judge, _draw, _CAPTION)
