"""The simulation study's metrics, table and figure. Standard errors are over realizations."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

POOLED_SCENARIO = "all scenarios"
REALIZATION_KEY = ["scenario", "replicate"]
CELL_FRACTIONS = {"all": 1, "rich": 0.25, "richest": 0.1}  # top cells by checklist count
COLOURS = ["#777777", "#d55e00", "#0072b2", "#56b4e9", "#009e73", "#cc79a7", "#e69f00", "#000000"]
MARKERS = "sDov^<>xP"


class Metric(NamedTuple):
    title: str
    decimals: int
    target: tuple[float, float] | None


METRICS = {
    "range_error": Metric("Range trend bias, % a year", 2, (-0.5, 0.5)),
    "abundance_covered": Metric("Cell abundance coverage, %", 0, (90, 98)),
    "trend_covered": Metric("Cell trend coverage, %", 0, (90, 98)),
    "all": Metric("Trend RMSE / BBS, all cells", 2, (0, 1)),
    "rich": Metric("Trend RMSE / BBS, richest quarter", 2, (0, 0.75)),
    "richest": Metric("Trend RMSE / BBS, richest tenth", 2, None),
    "abundance": Metric("Abundance RMSE / BBS", 2, None),
}


def write_report(fits: list[dict[str, Any]], output_directory: Path) -> str:
    summary = summarize_study(fits)
    summary.to_csv(output_directory / "study.csv", index=False)
    draw_figure(summary).savefig(output_directory / "study.png", dpi=110)
    table = format_markdown_table(summary)
    (output_directory / "study.md").write_text(table, encoding="utf-8")
    return table


def summarize_study(fits: list[dict[str, Any]]) -> pd.DataFrame:
    """Return one row per scenario and method. Unconverged fits are counted but not scored."""
    table = pd.DataFrame(map(_compute_fit_metrics, fits))
    mse_columns = [f"{name}_mse" for name in (*CELL_FRACTIONS, "abundance")]
    baseline = table.loc[table["method"] == "bbs", [*REALIZATION_KEY, *mse_columns]]
    table = table.merge(baseline, how="left", on=REALIZATION_KEY, suffixes=("", "_bbs"))
    if (n_scenarios := table["scenario"].nunique()) > 1:
        is_in_all_scenarios = (
            table.groupby("method")["scenario"].transform("nunique") == n_scenarios
        )
        table = pd.concat([table[is_in_all_scenarios].assign(scenario=POOLED_SCENARIO), table])
    rows = []
    for (scenario, method), group in table.groupby(["scenario", "method"], sort=False):
        row = {"scenario": scenario, "method": method, "fits": len(group)}
        row |= {"converged": group["converged"].sum(), "seconds": group["seconds"].median()}
        for name in METRICS:
            if name in group:
                row[name], row[f"{name}_se"] = group[name].mean(), group[name].sem()
            else:
                pairs = group[[f"{name}_mse", f"{name}_mse_bbs"]].dropna()
                row[name], row[f"{name}_se"] = _compute_rmse_ratio(
                    pairs.iloc[:, 0], pairs.iloc[:, 1]
                )
        rows.append(row)
    return pd.DataFrame(rows)


def format_markdown_table(summary: pd.DataFrame) -> str:
    titles = ["Scenario", "Method", "Converged", *(metric.title for metric in METRICS.values())]
    lines = [titles, ["---"] * len(titles)]
    for row in summary.to_dict("records"):
        metric_cells = [_format_table_cell(row, name) for name in METRICS]
        fits = f"{row['converged']}/{row['fits']}"
        lines.append([row["scenario"], f"`{row['method']}`", fits, *metric_cells])
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return table + "\nSimulated data. Standard errors are in brackets; bold misses the target.\n"


def draw_figure(summary: pd.DataFrame) -> Figure:
    targets = {name: metric.target for name, metric in METRICS.items() if metric.target}
    scenarios, methods = pd.Index(summary["scenario"].unique()), summary["method"].unique()
    figure = Figure((14, 2 + 0.1 * len(scenarios) * len(methods)), layout="constrained")
    panels = figure.subplots(1, len(targets), sharey=True)
    for axes, (name, (low, high)) in zip(panels, targets.items(), strict=True):
        for index, method in enumerate(methods):
            rows = summary[summary["method"] == method]
            axes.errorbar(
                rows[name],
                scenarios.get_indexer(rows["scenario"]) + (index + 1) / (len(methods) + 1) - 0.5,
                xerr=rows[f"{name}_se"],
                fmt=MARKERS[index % len(MARKERS)],
                color=COLOURS[index % len(COLOURS)],
                markersize=6 if method == "robust" else 4,
                linewidth=1,
                label=method,
            )
        axes.axvspan(low or min(axes.get_xlim()[0], high - 0.1), high, color="#e3efe3", zorder=0)
        for boundary in np.arange(1, len(scenarios)) - 0.5:
            axes.axhline(boundary, color="#cccccc", linewidth=0.6)
        axes.set_title(METRICS[name].title, fontsize=10)
    panels[0].set_yticks(range(len(scenarios)), scenarios)
    panels[0].set_ylim(len(scenarios) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.suptitle("Simulated data: means with one standard error. Shading marks the targets.")
    return figure


def _compute_fit_metrics(fit: dict[str, Any]) -> dict[str, Any]:
    row = {name: fit[name] for name in (*REALIZATION_KEY, "method", "seconds")}
    if fit["status"] != "converged":
        return row | {"converged": False}
    cells = pd.DataFrame(fit["cells"]).sort_values(["checklists", "cell_id"], ascending=False)
    return row | {
        "converged": True,
        "range_error": fit["range_error"],
        "abundance_covered": 100 * cells["abundance_covered"].mean(),
        "trend_covered": 100 * cells["trend_covered"].mean(),
        "abundance_mse": (cells["abundance_error"] ** 2).mean(),
        **{
            f"{name}_mse": (
                cells["trend_error"].head(max(1, int(fraction * len(cells)))) ** 2
            ).mean()
            for name, fraction in CELL_FRACTIONS.items()
        },
    }


def _compute_rmse_ratio(mse: pd.Series, baseline_mse: pd.Series) -> tuple[float, float]:
    """Return the ratio of paired RMSEs, and its delta-method standard error."""
    ratio = mse.mean() / baseline_mse.mean()
    standard_error = (mse - ratio * baseline_mse).sem() / baseline_mse.mean()
    return np.sqrt(ratio), standard_error / (2 * np.sqrt(ratio))


def _format_table_cell(row: dict[str, Any], name: str) -> str:
    metric, value, standard_error = METRICS[name], row[name], row[f"{name}_se"]
    is_own_baseline = row["method"] == "bbs" and name in (*CELL_FRACTIONS, "abundance")
    if np.isnan(value) or is_own_baseline:
        return ""
    text = f"{value:.{metric.decimals}f}"
    if metric.target and not metric.target[0] <= value <= metric.target[1]:
        text = f"**{text}**"
    return (
        text
        if np.isnan(standard_error)
        else f"{text} ({standard_error:.{max(metric.decimals, 1)}f})"
    )
