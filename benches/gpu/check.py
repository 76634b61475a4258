"""Check opsmith on this machine's GPU, time it beside PyTorch, and write one report.

It needs Python, PyTorch and a driver, and goes on after a failure. The exit status is 0 only if a
device was found, no result was wrong, nothing crashed, and every model ran.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import platform
import random
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tensors
import torch
from networks import NETWORKS

HERE = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))
# The part of the time that small cases may take. The rest is for models.
CASES_SHARE = 0.25
SLOWEST_KERNELS = 8
PEER_TITLES = {
    "eager": "eager",
    "compile": "torch.compile",
    "graphs": "with CUDA graphs",
}


@dataclass
class Outcome:
    verdict: str
    detail: str = ""
    output: str = ""


@dataclass
class Check:
    options: argparse.Namespace
    scratch: Path
    deadline: float
    # What each usable `--device` calls itself.
    devices: dict[str, str] = field(default_factory=dict)
    is_sound: bool = True

    def say(self, *lines: str) -> None:
        """The report grows as the check goes, so an interrupted one still leaves what it learnt."""
        text = "".join(f"{line}\n" for line in lines)
        print(text, end="", flush=True)
        with self.options.report.open("a") as report:
            report.write(text)

    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def opsmith(self, verb: str, case: Path, device: str, *flags: object) -> Outcome:
        """Runs or times a case, and compares what it computed."""
        [model] = case.glob("model.*")
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            outputs = Path(folder, "outputs.safetensors")
            words = [self.options.runner, verb, model, "--device", device, *flags]
            words += ["--inputs", case / "inputs.safetensors", "--outputs", outputs]
            try:
                done = subprocess.run(
                    [str(word) for word in words],
                    capture_output=True,
                    text=True,
                    errors="replace",
                    timeout=min(self.seconds_left() + 5, 120),
                    check=False,
                )
            except subprocess.TimeoutExpired as timeout:
                return Outcome("crash", f"timed out after {timeout.timeout:.0f} s")
            notes = " ".join(done.stderr.split())[:400]
            if done.returncode == 1 and notes:
                return Outcome("refused", notes)
            if done.returncode:
                return Outcome("crash", f"status {done.returncode}: {notes}")
            limits = json.loads((case / "case.json").read_text())
            expected = case / "expected.safetensors"
            problem = tensors.difference(
                outputs, expected, limits["rtol"], limits["atol"]
            )
        return Outcome("wrong" if problem else "pass", problem or notes, done.stdout)

    def find_devices(self) -> None:
        self.say("# opsmith on a GPU", "")
        self.say(f"- {platform.platform()}, {CORES} cores, PyTorch {torch.__version__}")
        first = min((self.options.cases / "pitfalls").glob("*/case.json")).parent
        for device in self.options.devices:
            outcome = self.opsmith("run", first, device)
            self.say(f"- {device}: {outcome.detail}")
            if outcome.verdict != "refused" or "cannot" in outcome.detail:
                self.devices[device] = outcome.detail
        self.is_sound = bool(self.devices)

    def helper(self, title: str, *words: object) -> str:
        """What a Python script prints. A failure goes in the report, and the check goes on."""
        try:
            done = subprocess.run(
                [sys.executable, *map(str, words)],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                timeout=self.seconds_left() / 3,
                check=False,
            )
            output, has_failed = done.stdout, done.returncode != 0
        except subprocess.TimeoutExpired:
            output, has_failed = "it ran out of time", True
        if has_failed:
            self.is_sound = False
            self.say("", f"{title} failed:", "", "```", output[-6000:], "```")
        return output

    def test_python(self) -> None:
        """The package's tests for CUDA, which need pytest and a C compiler too."""
        tools = [importlib.util.find_spec("pytest"), shutil.which("cc")]
        if "cuda" in self.devices and torch.cuda.is_available() and all(tools):
            os.environ["OPSMITH_BIN"] = str(self.options.runner.resolve())
            os.environ["PYTHONPATH"] = str(self.options.python.resolve())
            tests = self.options.python / "tests/test_cuda.py"
            flags = ["-q", "--tb=short", "-p", "no:cacheprovider", "--noconftest"]
            output = self.helper("pytest", "-m", "pytest", *flags, tests)
            self.say("", "## Python on cuda", "", output.strip().rpartition("\n")[2])

    def score(self, device: str, seconds: float) -> None:
        """The kernels and the pitfalls, and then as much of the rest as there is time for."""
        roots, end = (
            [self.scratch / "made", self.options.cases],
            time.monotonic() + seconds,
        )
        names = {
            path.parent: path.parent.relative_to(root)
            for root in roots
            for path in sorted(root.rglob("case.json"))
        }
        cases = list(names)
        random.Random(self.options.seed).shuffle(cases)
        cases.sort(key=lambda case: case.parent.name not in ("kernels", "pitfalls"))

        def attempt(case: Path) -> Outcome:
            if time.monotonic() > end:
                return Outcome("not reached")
            return self.opsmith("run", case, device)

        with ThreadPoolExecutor(CORES) as pool:
            outcomes = list(pool.map(attempt, cases))
        lines = ["", f"## Cases on {device}", ""]
        suites: dict[str, Counter[str]] = {}
        for case, outcome in sorted(zip(cases, outcomes), key=lambda pair: pair[0]):
            name = names[case]
            suites.setdefault(name.parts[0], Counter())[outcome.verdict] += 1
            if outcome.verdict not in ("pass", "not reached"):
                lines.append(f"- {outcome.verdict}: {name}: {outcome.detail}")
            self.is_sound &= outcome.verdict not in ("wrong", "crash")
        for suite, counts in suites.items():
            verdicts = ("pass", "refused", "wrong", "crash", "not reached")
            tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in verdicts)
            lines.append(f"- **{suite}**: {tally}")
        self.say(*lines)

    def start_peers(self, name: str, peers: list[str]) -> subprocess.Popen[str]:
        folder = self.scratch / name
        folder.mkdir()
        script = [sys.executable, str(HERE / "peers.py")]
        with (folder / "log").open("w") as log:
            return subprocess.Popen(
                [*script, name, str(folder), *peers, f"--runs={self.runs()}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "2"},
                start_new_session=True,
            )

    def answer(self, worker: subprocess.Popen[str], seconds: float) -> str:
        """The worker's next line. One that is late or has failed is ended, with its children."""
        assert worker.stdout
        is_due = select.select([worker.stdout], [], [], max(seconds, 0))[0]
        line = worker.stdout.readline() if is_due else ""
        if not line and worker.poll() is None:
            os.killpg(worker.pid, signal.SIGKILL)
        return line

    def is_software(self) -> bool:
        return all("llvmpipe" in name for name in self.devices.values())

    def runs(self) -> int:
        return 1 if self.is_software() else 100

    def time_models(self) -> None:
        names = [
            name
            for name, network in NETWORKS.items()
            if self.options.models.search(name)
            and (network.is_light or not self.is_software())
        ]
        peers = [
            peer
            for peer in self.options.peers
            if peer == "eager" or torch.cuda.is_available()
        ]
        place = "the GPU" if torch.cuda.is_available() else "the CPU"
        titles = [*self.devices, *(PEER_TITLES[peer] for peer in peers)]
        self.say("", "## Models", "")
        self.say(f"Median ms, from host inputs to host outputs. PyTorch is on {place}.")
        self.say("", f"| Model | {' | '.join(titles)} | Compiled in, s |")
        self.say("|---" * (len(titles) + 2) + "|")
        notes: list[str] = []
        # Workers get ready side by side. Nothing else runs while one of them, or opsmith, is timed.
        for start in range(0, len(names), CORES):
            wave = names[start : start + CORES]
            workers = {name: self.start_peers(name, peers) for name in wave}
            end = time.monotonic() + 0.6 * self.seconds_left()
            for worker in workers.values():
                self.answer(worker, end - time.monotonic())
            times = {name: self.peer_times(each) for name, each in workers.items()}
            for name in wave:
                cells, compiled = self.time_opsmith(name, notes)
                cells += [milliseconds(times[name].get(peer)) for peer in peers]
                self.say(f"| {name} | {' | '.join(cells)} | {compiled} |")
                if len(times[name]) < len(peers):
                    log = (self.scratch / name / "log").read_text(errors="replace")
                    cause = log.strip().rpartition("\n")[2] or "it ran out of time"
                    notes += ["", f"A peer of {name} failed: {cause}"]
        self.say(*notes)

    def peer_times(self, worker: subprocess.Popen[str]) -> dict[str, float]:
        try:
            output = worker.communicate("\n", timeout=self.seconds_left() + 1)[0]
        except subprocess.TimeoutExpired:
            os.killpg(worker.pid, signal.SIGKILL)
            return {}
        return json.loads(output or "{}")

    def time_opsmith(self, name: str, notes: list[str]) -> tuple[list[str], str]:
        """A cell for each device, and the first one's time to compile."""
        cells, seconds, case = [], [], self.scratch / name
        for device in self.devices:
            outcome = Outcome("not reached", "no time was left, or the export failed")
            if (case / "case.json").exists() and self.seconds_left():
                flags = ["--runs", self.runs(), "--json", "--profile"]
                outcome = self.opsmith("bench", case, device, *flags)
            if outcome.verdict != "pass":
                self.is_sound = False
                cells.append(outcome.verdict)
                notes += ["", f"{name} on {device}: {outcome.detail}"]
                continue
            figures = json.loads(outcome.output)
            cells.append(milliseconds(figures["median_ms"]))
            seconds.append(f"{figures['compile_s']:.1f}")
            notes += ["", f"### The slowest kernels of {name} on {device}", ""]
            kernels = figures.get("profile", {}).get("kernels", [])
            notes += slowest(kernels)[: 2 + self.options.kernels]
        return cells, seconds[0] if seconds else ""


def slowest(kernels: list[dict[str, Any]]) -> list[str]:
    """A table in which kernels with the same loops and ops share a line."""
    alike: dict[str, list[dict[str, Any]]] = {}
    for kernel in kernels:
        ops = " ".join(kernel["ops"]).replace("aten.", "")
        alike.setdefault(f"{kernel['loops']} | {ops}", []).append(kernel)
    rows = []
    for title, each in alike.items():
        total = sum(kernel["ms"] for kernel in each)
        rate = sum(kernel["operations"] for kernel in each) / total / 1e9
        rows.append((total, f"| {total:.3f} | {len(each)} | {rate:.1f} | {title} |"))
    header = ["| ms | Launches | TFLOP/s | Loops | Ops |", "|---" * 5 + "|"]
    return header + [row for _, row in sorted(rows, reverse=True)]


def milliseconds(value: float | None) -> str:
    return "failed" if value is None else f"{value:.3f}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument

    def names(text: str) -> list[str]:
        return list(filter(None, text.split(",")))

    add("--runner", type=Path, default=HERE / "opsmith")
    add("--cases", type=Path, default=HERE / "cases", help="a folder of suites")
    add("--python", type=Path, default=HERE / "python", help="the package's source")
    add("--keep", type=Path, metavar="FOLDER", help="where to leave the models")
    add("--report", type=Path, default=Path("report.md"))
    add("--devices", type=names, default="cuda,vulkan")
    add("--peers", type=names, default=",".join(PEER_TITLES))
    add("--models", type=re.compile, default="", metavar="REGEX")
    add("--minutes", type=float, default=7.5, help="the limit for everything")
    add("--case-seconds", type=float, help="the part of it for small cases")
    add("--kernels", type=int, default=SLOWEST_KERNELS, help="how many to list")
    add("--seed", type=int, default=0, help="decides which cases come first")
    return parser.parse_args()


def main() -> int:
    options, start = parse_options(), time.monotonic()
    options.report.write_text("")
    os.environ["OPSMITH_CACHE"] = "off"
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        check = Check(options, folder, start + 60 * options.minutes)
        check.find_devices()
        seconds = options.case_seconds
        if seconds is None:
            seconds = 60 * options.minutes * CASES_SHARE
        if check.devices and seconds:
            made = folder / "made/kernels"
            check.helper("Writing the kernels' cases", HERE / "kernels.py", made)
            # Python's tests mostly wait for PyTorch, so they run meanwhile.
            with ThreadPoolExecutor() as pool:
                tested = pool.submit(check.test_python)
                for device in check.devices:
                    check.score(device, seconds / len(check.devices))
                tested.result()
        if check.devices:
            check.time_models()
    verdict = "passed" if check.is_sound else "FAILED"
    check.say("", f"The check {verdict} in {time.monotonic() - start:.0f} s.")
    return 0 if check.is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
