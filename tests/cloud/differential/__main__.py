"""Play seeded cases on stock Nova and on the product. Exit with 1 if any of them differs."""

import argparse
import json
import sys
from pathlib import Path

CLOUD = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(CLOUD / "acceptance"), str(CLOUD / "scenarios")]

from . import compare, sides  # noqa: E402
from .cases import draw  # noqa: E402


def arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.cloud.differential", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="play these seeds, in this order")
    parser.add_argument("--cases", type=int, default=150, help="or else this many seeds in a row")
    parser.add_argument("--first", type=int, default=1, help="the first of those seeds")
    parser.add_argument("--stock", type=Path, help="keep stock's results here, and reuse them")
    parser.add_argument("--ours", type=Path, help="write our results here, for a closer look")
    parser.add_argument("--only-stock", action="store_true", help="stop after stock's side")
    parser.add_argument("--stock-hosts", nargs="+", default=[], help="computes that stay stock")
    return parser.parse_args()


def save(path, results):
    if path:
        draft = path.with_suffix(".new")
        draft.write_text(json.dumps(results))
        draft.replace(path)


def progress(side, seed, result):
    if "broken" in result:
        return f"{side}, seed {seed}: could not be played: {result['broken'].splitlines()[-1]}"
    count = f"{len(compare.served(result))} of {result['case']['count']}"
    return f"{side}, seed {seed}: served {count} in {result['seconds']} s"


def main():
    given = arguments()
    seeds = given.seeds or range(given.first, given.first + given.cases)
    cases = {str(seed): draw(seed) for seed in seeds}
    stock = json.loads(given.stock.read_text()) if given.stock and given.stock.exists() else {}
    missing = {
        seed: case
        for seed, case in cases.items()
        if seed not in stock or stock[seed]["case"] != case or "broken" in stock[seed]
    }
    for seed, result in sides.on_stock(missing):
        stock[seed] = result
        save(given.stock, stock)
        print(progress("stock", seed, result), flush=True)
    if given.only_stock:
        return any("broken" in stock[seed] for seed in cases)
    ours, differing = {}, []
    for seed, result in sides.on_ours(cases, stock, given.stock_hosts):
        ours[seed] = result
        save(given.ours, ours)
        print(progress("ours", seed, result), flush=True)
        if found := compare.differences(stock[seed], result):
            differing.append(seed)
            print(f"DIFFERENT: {json.dumps(cases[seed])}", *found, sep="\n  ", flush=True)
    print(f"{len(differing)} of {len(cases)} cases differ.", *differing)
    return bool(differing)


sys.exit(main())
