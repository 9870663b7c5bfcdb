"""Handlers for `birdint trend-test` and `birdint trend-power`. Each returns the text to print."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from birdint_models.conditional.estimates import Contrast, Form, Ratio, Trend, TrendTest
from birdint_models.conditional.power import PowerDesign, simulate_power
from birdint_models.conditional.survey_reader import read_surveys
from birdint_models.conditional.trends import conditional_trends
from birdint_models.errors import InputError
from birdint_models.io.files import write_atomically

FORM_DESCRIPTIONS = {
    "auto": "in the form that each trend's scatter calls for",
    "poisson": "Poisson form",
    "overdispersed": "overdispersed (Dirichlet-multinomial) form",
    "widened": "Poisson form, widened to the scatter of the counts",
}
CONTRAST_DESCRIPTIONS = {
    "change": "against the period before",
    "control": "against the control",
    "baci": "change against the control's change",
}
PLOT_SUFFIXES = (".png", ".pdf", ".svg")


def run_trend_test(
    file: Path,
    *,
    as_json: bool = False,
    poisson: bool = False,
    overdispersed: bool = False,
    widened: bool = False,
    change_points: Sequence[float] = (),
    effort_column: str = "effort",
    covariates: Mapping[str, float] | None = None,
    control: str | None = None,
    seed: int = 1,
) -> str:
    flags: dict[Form, bool] = {
        "poisson": poisson,
        "overdispersed": overdispersed,
        "widened": widened,
    }
    requested_forms = [form for form, is_set in flags.items() if is_set]
    if len(requested_forms) > 1:
        raise InputError(f"--{' and --'.join(requested_forms)} are mutually exclusive. Choose one.")
    form: Form = requested_forms[0] if requested_forms else "auto"
    surveys = read_surveys(file, effort_column, covariates or {})
    try:
        result = conditional_trends(
            surveys, form=form, change_points=change_points, control=control, seed=seed
        )
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    unused_columns = surveys.attrs["unused_columns"]
    if not as_json:
        return _format_result(result, unused_columns)
    top_level_fields = asdict(result.trends[0].phi) if len(result.trends) == 1 else {}
    details = {"form": _get_common_form(result), "unused_columns": unused_columns}
    return json.dumps(top_level_fields | details | asdict(result), indent=2)


def run_power_study(plot: Path, *, as_json: bool = False, **design: Any) -> str:
    """Run a power analysis and save it to `plot`. `design` overrides fields of `PowerDesign`."""
    power_design = PowerDesign(**design)
    if plot.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(
            f"{plot}: the --plot suffix must be one of {', '.join(PLOT_SUFFIXES)}; "
            f"got {plot.suffix!r}."
        )
    try:
        with write_atomically(plot) as output_path:
            output_path.touch()  # fail on an unwritable path before simulating
            table = simulate_power(power_design)
            _plot_power(table, power_design, output_path)
    except OSError as error:
        raise InputError(f"{plot}: {error.strerror}. Pass a writable --plot path.") from None
    if as_json:
        return json.dumps(
            {"design": asdict(power_design), "power": table.to_dict("records")}, indent=2
        )
    table_text = table.round({"birds": 1, "power": 3, "standard_error": 3}).to_string(index=False)
    heading = f"Simulated power, from {power_design.replicates} replicates a row:"
    return f"{heading}\n{table_text}\nPlot: {plot}"


def _get_common_form(result: TrendTest) -> Form:
    forms = {trend.form for trend in result.trends}
    return forms.pop() if len(forms) == 1 else "auto"


def _format_result(result: TrendTest, unused_columns: list[str]) -> str:
    form = _get_common_form(result)
    lines = [f"Conditional trend test, {FORM_DESCRIPTIONS[form]}. Medians with 95% intervals."]
    for trend in result.trends:
        lines += [
            "",
            f"{_format_label(trend)} ({_format_count(trend.n_units, 'unit')}, "
            f"{_format_count(trend.n_birds, 'bird')})",
            f"  ratio phi: {_format_interval(trend.phi)}",
            f"  per unit of time: {_format_interval(trend.per_time)}",
            f"  probability of decline: {trend.phi.p_decline:.4f}",
        ]
        if form == "auto":
            lines.append(f"  {FORM_DESCRIPTIONS[trend.form]}")
        if trend.concentration is not None:
            lines.append(f"  concentration: {trend.concentration:.3g}")
    if result.contrasts:
        lines += ["", "Ratios of trends per unit of time"]
    lines += [
        f"  {_format_label(contrast)}, {CONTRAST_DESCRIPTIONS[contrast.kind]}: "
        f"{_format_interval(contrast.ratio)}; probability lower {contrast.ratio.p_decline:.4f}"
        for contrast in result.contrasts
    ]
    n_used_rows = result.n_rows - sum(result.rows_left_out.values())
    lines += ["", f"{n_used_rows:,} of {result.n_rows:,} rows inform the test."]
    lines += [
        f"  {reason}: {n_rows:,}" for reason, n_rows in result.rows_left_out.items() if n_rows
    ]
    lines += [f"No result for {name}: {reason}" for name, reason in result.species_left_out.items()]
    if unused_columns:
        lines.append(f"Columns not used: {', '.join(unused_columns)}.")
    return "\n".join(lines)


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _format_label(result: Trend | Contrast) -> str:
    label = ", ".join(filter(None, [result.species, result.group]))
    return f"{label} {result.start:.10g} to {result.end:.10g}".strip()


def _format_interval(ratio: Ratio) -> str:
    return f"{ratio.q50:.4g} ({ratio.q025:.4g} to {ratio.q975:.4g})"


def _plot_power(table: pd.DataFrame, design: PowerDesign, output_path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.5, 4), layout="constrained")
    axes = figure.subplots()
    for index, (phi, rows) in enumerate(table.groupby("phi")):
        style = "os^Dv"[index % 5] + "-"
        axes.errorbar(
            rows["observers"], rows["power"], rows["standard_error"], fmt=style, label=f"φ = {phi}"
        )
    axes.set(xscale="log", xlabel="Observers", ylim=(0, 1.03), ylabel="Power")
    axes.set_title(
        f"Simulated studies that are over {100 * design.certainty:g}% sure of the change"
    )
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(output_path, dpi=120)
