"""Run episodes until enough operations have been made, or replay one."""

import argparse
import itertools
import multiprocessing
import sys
import time
import traceback
from collections import Counter, deque
from collections.abc import Iterator

from flows.runtime import engine
from tests.simulation import shortcut
from tests.simulation.episode import Episode
from tests.simulation.stage import Stage

Result = tuple[int, Counter[str], Counter[str], str]


def episode_of(seed: int, **options: bool) -> Stage:
    """The odd seeds are Nova's."""
    if seed % 2 == 0:
        return Episode(seed, **options)
    from tests.simulation.nova.episode import NovaEpisode

    return NovaEpisode(seed, **options)


def play(seed: int) -> Result:
    episode, problem = episode_of(seed), ""
    try:
        episode.run()
    except Exception as error:  # noqa: BLE001
        problem = f"{type(error).__name__}: {error}"
    return seed, episode.operations, episode.faults.counts, problem


def results(first_seed: int, step: int, jobs: int) -> Iterator[Result]:
    seeds = itertools.count(first_seed, step)
    if jobs == 1:
        yield from map(play, seeds)
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        ahead = deque(pool.apply_async(play, [next(seeds)]) for _ in range(4 * jobs))
        for seed in seeds:
            yield ahead.popleft().get()
            ahead.append(pool.apply_async(play, [seed]))


def replay(seed: int) -> int:
    episode = episode_of(seed, tracing=True)
    try:
        episode.run()
    except Exception:  # noqa: BLE001
        episode.log(traceback.format_exc())
        return 1
    finally:
        print(*episode.trace, sep="\n")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument(
        "--operations",
        type=int,
        default=1000,
        help="how many calls to make, not counting repeats or recovery's own",
    )
    parser.add_argument("--jobs", type=int, default=1, help="processes to use")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--step", type=int, default=1, help="2 keeps to the odd or the even seeds")
    parser.add_argument("--seed", type=int, help="replay this episode, and print what happened")
    parser.add_argument("--shortcut", action="store_true", help=shortcut.__doc__.partition("\n")[0])
    options = parser.parse_args()
    if options.shortcut:
        engine.execute = shortcut.execute
    if options.seed is not None:
        return replay(options.seed)
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    operations, events, failed = Counter(), Counter(), 0
    began = time.monotonic()
    for count, (seed, made, seen, problem) in enumerate(
        results(options.first_seed, options.step, options.jobs), 1
    ):
        operations += made
        events += seen
        if problem:
            failed += 1
            print(f"seed {seed} FAILED: {problem[:300]}", flush=True)
        done = operations.total() >= options.operations
        if done or count % 100 == 0:
            print(
                f"{operations.total()} operations in {count} episodes, {failed} failed, "
                f"{time.monotonic() - began:.0f} s",
                flush=True,
            )
        if done:
            break
    for counts in (operations, events):
        print(", ".join(f"{name} {number}" for name, number in sorted(counts.items())))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
