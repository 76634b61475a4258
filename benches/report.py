"""Turn the JSON files of `yardstick/speed.py` into a Markdown table, and a chart.

python benches/report.py ONE_THREAD.json TWO_THREADS.json --chart docs/speed.svg
"""

from __future__ import annotations

import argparse
import json
import statistics
from html import escape
from pathlib import Path
from typing import Any

Report = dict[str, Any]
NAMES = {
    "eager": "PyTorch",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "inductor": "Inductor",
}
COLOURS = ["#2f6fba", "#e08a2e", "#4a9b62", "#a05cb0"]
# The chart's margin, the width of a ratio of 1, and the height of a bar, in pixels.
LEFT, UNIT, BAR = 130, 400, 14


def real(report: Report) -> list[Report]:
    return [model for model in report["models"] if not model["toy"]]


def threads(report: Report) -> str:
    return f"{report['threads']} thread{'s' * (report['threads'] > 1)}"


def cells(model: Report, names: list[str], field: str, form: str) -> list[str]:
    timings = model["timings"]
    return [format(timings[n][field], form) if n in timings else "-" for n in names]


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] + ["---:"] * (len(header) - 1), *rows]:
        print("|", " | ".join(row), "|")
    print()


def print_report(report: Report) -> None:
    models = real(report)
    names = list(dict.fromkeys(name for model in models for name in model["timings"]))
    titles = [NAMES.get(name, name) for name in names]
    rows = [
        [
            model["model"],
            *cells(model, names, "median_ms", ".4g"),
            f"{model['ratio']:.2f}",
        ]
        for model in models
    ]
    mean = ["Geometric mean", *[""] * len(names), f"**{report['mean_ratio']:.2f}**"]
    print_table([f"{threads(report)}, ms", *titles, "Ratio"], [*rows, mean])
    rows = [
        [
            model["model"],
            *cells(model, ["opsmith", "openvino", "inductor"], "compile_s", ".2f"),
            *cells(model, ["opsmith", "onnxruntime"], "peak_rss_mb", ".0f"),
        ]
        for model in models
    ]
    costs = [
        "Compile, s",
        "OpenVINO's",
        "Inductor's",
        "Peak memory, MB",
        "ONNX Runtime's",
    ]
    print_table([threads(report), *costs], rows)
    ratios = [
        timings["opsmith"]["compile_s"] / timings["openvino"]["compile_s"]
        for timings in (model["timings"] for model in models)
        if "openvino" in timings
    ]
    if ratios:
        mean_ratio, worst = statistics.geometric_mean(ratios), max(ratios)
        print(
            f"Compiling: {mean_ratio:.2f} of OpenVINO's time, and at most {worst:.2f}\n"
        )


def chart(reports: list[Report]) -> str:
    names = [model["model"] for model in real(reports[0])]
    step = BAR * (len(reports) + 1)
    height = 40 + step * len(names)
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for row, name in enumerate(names):
        top = 34 + row * step + BAR * len(reports) // 2 + 4
        parts.append(
            f'<text x="{LEFT - 8}" y="{top}" text-anchor="end">{escape(name)}</text>'
        )
    for series, (report, colour) in enumerate(zip(reports, COLOURS, strict=False)):
        left = LEFT + 90 * series
        parts.append(
            f'<text x="{left}" y="20" fill="{colour}">■ {threads(report)}</text>'
        )
        for row, model in enumerate(real(report)):
            top, width = 34 + row * step + series * BAR, round(UNIT * model["ratio"])
            box = f'x="{LEFT}" y="{top}" width="{width}" height="{BAR - 2}"'
            parts.append(f'<rect {box} fill="{colour}"/>')
            place = f'x="{LEFT + width + 4}" y="{top + BAR - 4}"'
            parts.append(f"<text {place}>{model['ratio']:.2f}</text>")
    line = LEFT + UNIT
    parts.append(f'<path d="M{line} 26V{height - 8}" stroke="black"/>')
    parts.append(
        f'<text x="{line}" y="20" text-anchor="middle">time of the fastest peer</text>'
    )
    size = (
        f'width="{line + 90}" height="{height}" font-family="sans-serif" font-size="12"'
    )
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+")
    parser.add_argument("--chart", type=Path, metavar="SVG")
    options = parser.parse_args()
    reports = [json.loads(path.read_text()) for path in options.reports]
    for report in reports:
        if report["mean_ratio"] is None:
            parser.error(f"a model failed on {threads(report)}, so there is no mean")
        print_report(report)
    if options.chart:
        options.chart.write_text(chart(reports), encoding="utf-8")


if __name__ == "__main__":
    main()
