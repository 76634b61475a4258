"""Run a compiler over a folder of cases and score it.

Each case runs `RUNNER run MODEL --inputs IN --outputs OUT` and ends as one of:

    pass      exit 0, and every output has the expected shape, dtype and values
    refused   exit 1 with a message on stderr
    wrong     exit 0, but the outputs are missing or differ
    crash     anything else: another status, a signal, a time-out, a silent exit 1

The exit status is 0 only if some case ran, none was wrong or crashed, and the
fraction that passed is at least --min-pass. With --known, the groups that have a
refusal must also be exactly those that the file lists, among the groups that ran.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors
from cases import Case, find_cases

VERDICTS = ("pass", "refused", "wrong", "crash")  # from best to worst
FLOAT_TYPES: dict[str, type] = {
    "C64": np.complex64,
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
}
EXACT_TYPES = {
    "BOOL": "u1",  # as bytes, so that true must be stored as 1
    **{f"{k.upper()}{8 * n}": f"{k}{n}" for k in "iu" for n in (1, 2, 4, 8)},
}


@dataclass(frozen=True)
class Stored:
    """A tensor as a safetensors file holds it."""

    dtype: str
    shape: list[int]
    data: bytes

    def values(self) -> np.ndarray:
        if self.dtype in FLOAT_TYPES:
            wide = np.complex128 if self.dtype == "C64" else np.float64
            return np.frombuffer(self.data, FLOAT_TYPES[self.dtype]).astype(wide)
        return np.frombuffer(self.data, EXACT_TYPES[self.dtype])


@dataclass(frozen=True)
class Result:
    case: str
    group: str
    verdict: str
    detail: str


def load(path: Path) -> dict[str, Stored]:
    return {
        key: Stored(tensor["dtype"], tensor["shape"], tensor["data"])
        for key, tensor in safetensors.deserialize(path.read_bytes())
    }


def rms_error(actual: Stored, expected: Stored) -> float:
    return float(np.sqrt(np.mean(np.abs(actual.values() - expected.values()) ** 2)))


def difference(actual: Stored, expected: Stored, case: Case, key: str) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return (
            f"{actual.dtype}{actual.shape}, expected {expected.dtype}{expected.shape}"
        )
    if case.rms and key in case.rms:
        error, limit = rms_error(actual, expected), case.rms[key]
        return None if error <= limit else f"RMS error {error:.3g}, limit {limit:.3g}"
    with np.errstate(all="ignore"):
        got, want = actual.values(), expected.values()
        if expected.dtype in FLOAT_TYPES:
            bad = ~np.isclose(got, want, case.rtol, case.atol, equal_nan=True)
        else:
            bad = got != want
    if not bad.any():
        return None
    first = int(bad.argmax())
    index = [int(i) for i in np.unravel_index(first, expected.shape)]
    return (
        f"{bad.sum()} of {bad.size} values differ, "
        f"first at {index}: {got[first]}, expected {want[first]}"
    )


def check(case: Case, outputs: Path) -> str | None:
    """What is wrong with the outputs, or None."""
    expected = load(case.expected)
    try:
        actual = load(outputs)
    except (OSError, safetensors.SafetensorError) as error:
        return f"unreadable outputs: {error}"
    if actual.keys() != expected.keys():
        return f"outputs {sorted(actual)}, expected {sorted(expected)}"
    for key in sorted(expected):
        if problem := difference(actual[key], expected[key], case, key):
            return f"{key}: {problem}"
    return None


def run(
    case: Case, runner: Sequence[str], flags: Sequence[str], timeout: float
) -> tuple[str, str]:
    """Run one case; return its verdict and a line of detail."""
    with tempfile.TemporaryDirectory() as scratch:
        outputs = Path(scratch, "outputs.safetensors")
        arguments = ["run", case.model, "--inputs", case.inputs, "--outputs", outputs]
        try:
            process = subprocess.run(
                [*runner, *map(str, arguments), *flags],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=timeout,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return "crash", f"timed out after {timeout:g} s"
        status = process.returncode
        if status == 0:
            problem = check(case, outputs)
            return ("wrong", problem) if problem else ("pass", "")
    message = process.stderr.decode(errors="replace").strip().partition("\n")[0]
    if status == 1 and message:
        return "refused", message
    ending = f"signal {-status}" if status < 0 else f"exit {status}"
    return "crash", f"{ending}: {message or 'nothing on stderr'}"


def tally(results: Sequence[Result]) -> str:
    counts = Counter(result.verdict for result in results)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS)


def report(results: Sequence[Result]) -> None:
    """Print each failing group with its worst case, then the totals."""
    failing = defaultdict(list)
    for result in results:
        if result.verdict != "pass":
            failing[result.group].append(result)
    for group, failures in sorted(failing.items(), key=lambda g: (-len(g[1]), g[0])):
        worst = max(failures, key=lambda result: VERDICTS.index(result.verdict))
        print(
            f"{len(failures):4}  {group}  "
            f"[{worst.verdict}: {worst.case}]  {worst.detail[:200]}"
        )
    groups = len({result.group for result in results})
    print(
        f"{len(results)} cases: {tally(results)} ({pass_fraction(results):.1%} pass); "
        f"{groups - len(failing)} of {groups} groups pass in full"
    )


def pass_fraction(results: Sequence[Result]) -> float:
    return sum(result.verdict == "pass" for result in results) / max(len(results), 1)


def surprises(results: Sequence[Result], known: Path) -> list[str]:
    """How the refusals differ from a file of `[[refusal]]` tables."""
    tables = tomllib.loads(known.read_text())["refusal"]
    reasons = {group: table["reason"] for table in tables for group in table["groups"]}
    refused = {result.group for result in results if result.verdict == "refused"}
    accepted = {result.group for result in results} - refused
    return [
        *(
            f"{group} is refused, but {known} lacks it"
            for group in sorted(refused - set(reasons))
        ),
        *(
            f"{group} is no longer refused; remove it from {known}"
            for group in sorted(accepted & set(reasons))
        ),
    ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("cases", type=Path, help="a case, or a folder searched for cases")
    add("--runner", type=shlex.split, default="opsmith", metavar="CMD")
    add("--flags", type=shlex.split, default="", help="e.g. '--pipeline reference'")
    add("--only", type=re.compile, default="", metavar="REGEX", help="group or case")
    add("--jobs", type=int, default=os.cpu_count(), metavar="N")
    add("--timeout", type=float, default=120, metavar="S", help="for each case")
    add("--min-pass", type=float, default=0, metavar="FRACTION")
    add("--json", type=Path, metavar="FILE", help="write every case's result here")
    add("--known", type=Path, metavar="FILE", help="the expected refusals, as TOML")
    options = parser.parse_args()
    if not options.runner or not shutil.which(options.runner[0]):
        parser.error(f"cannot find the runner '{shlex.join(options.runner)}'")
    return options


def main() -> int:
    options = parse_options()

    def name(case: Case) -> str:
        return case.folder.relative_to(options.cases).as_posix()

    def score(case: Case) -> Result:
        verdict, detail = run(case, options.runner, options.flags, options.timeout)
        return Result(name(case), case.group, verdict, detail)

    cases = [
        case
        for case in find_cases(options.cases)
        if options.only.search(case.group) or options.only.search(name(case))
    ]
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(score, cases))
    report(results)
    if options.json:
        options.json.write_text(json.dumps([*map(asdict, results)], indent=1) + "\n")
    unexpected = surprises(results, options.known) if options.known else []
    for line in unexpected:
        print(line)
    sound = not unexpected and all(r.verdict in ("pass", "refused") for r in results)
    return 0 if results and sound and pass_fraction(results) >= options.min_pass else 1


if __name__ == "__main__":
    sys.exit(main())
