"""Times forward plus backward through autograd, beside stock PyTorch and a hardware limit. Needs Linux."""

import argparse
import importlib
import json
from pathlib import Path

from bench.report import DOCS, number, table, write_block
from bench.training.cases import CASES

PAGE = DOCS / "torch-performance.md"
MEMORY_RATIO = 1.1  # allowed: our peak over stock's
LEAST_BYTES = 4 << 20  # below this, a peak is mostly the allocator's rounding


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.training", description=__doc__)
    parser.add_argument("--device", choices=list(CASES), default="cpu")
    parser.add_argument("--only", metavar="SUBSTRING", nargs="+", help="the cases with any of these in their names")
    parser.add_argument("--json", metavar="FILE", type=Path, help="save the results there")
    parser.add_argument("--report", metavar="FILE", type=Path, help="take saved results, and measure nothing")
    parser.add_argument("--write", action="store_true", help=f"update docs/{PAGE.name}")
    options = parser.parse_args()

    cases = [case for case in CASES[options.device] if any(part in case.name for part in options.only or [""])]
    if not cases:
        parser.error("--only matches none of " + ", ".join(case.name for case in CASES[options.device]))
    if options.write and options.only:
        parser.error("--write needs every case")
    if options.report:
        run = json.loads(options.report.read_bytes())
    else:
        module = importlib.import_module(f"bench.training.on_{'gpu' if options.device == 'cuda' else 'cpu'}")
        run = module.measure(cases)
    if options.json:
        options.json.write_text(json.dumps(run, indent=1))
    print(text := f"{run['machine']}\n\n{results_table(cases, run['cases'], options.device == 'cuda')}")
    if options.write:
        write_block(options.device, text, PAGE)


def results_table(cases, results: dict[str, dict[str, float]], on_gpu: bool) -> str:
    def times(result: dict[str, float], suffix: str, required: float | None) -> list[str]:
        if (ours := result.get(f"ours{suffix}")) is None:
            return ["-"] * 3
        stock = result[f"stock{suffix}"]
        verdict = f" [{required:g}{' **missed**' * (stock / ours < required)}]" if required else ""
        return [number(stock), number(ours), number(stock / ours) + verdict]

    rows, second = [], "eager" if on_gpu else "usual"
    for case in cases:
        result = results[case.name]
        memory = result["our bytes"] / result["stock bytes"] if result["stock bytes"] >= LEAST_BYTES else None
        row = [case.name, *times(result, "", case.required)]
        row.append(number(result.get("limit") and result["ours"] / result["limit"]))
        row += times(result, f" {second}", (on_gpu and case.required_eager) or case.required)
        row += times(result, " unthreaded", None)[2:] * on_gpu
        rows.append([*row, number(memory) + " **missed**" * ((memory or 0) > MEMORY_RATIO)])
    again = [f"stock, {second}", f"anydml, {second}", "ratio", *["ratio, unthreaded"] * on_gpu]
    return table(["Case", "stock", "anydml", "ratio", "anydml ÷ limit", *again, "memory ÷ stock"], rows)


if __name__ == "__main__":
    main()
