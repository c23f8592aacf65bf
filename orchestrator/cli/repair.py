"""portctl repair"""

import argparse
import re
from collections.abc import Sequence
from typing import Any

from orchestrator.cli.audit import SUBJECT, Audit, subject
from orchestrator.cli.exits import Exit, UsageError
from orchestrator.tools.audit.finding import ID_LENGTH


class Repair(Audit):
    """Show how the findings of an audit would be repaired. With --apply, repair them."""

    columns = (*SUBJECT, "repair", "result", "detail")
    when_empty = "There is nothing to repair."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("ids", nargs="*", metavar="ID", help="the id of a finding, from `portctl audit`")
        add("--all", action="store_true", help="repair every finding")
        add("--apply", action="store_true", help="make the repairs (default: only show the plan)")
        super().add_arguments(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        from orchestrator.tools.audit import repairs
        from orchestrator.tools.audit.repairs import Outcome, Result

        ids = _ids(parsed_args)
        reader, report = self.search(parsed_args, ids or None)
        if parsed_args.apply:
            outcomes = repairs.apply(reader, report.findings, self.warn)
            self.show_status("")
        else:
            outcomes = [repairs.plan(each) for each in report.findings]
            if any(each.result is Result.PLANNED for each in outcomes):
                self.warn("Nothing was changed. To make these repairs, add --apply.")
        if parsed_args.all:
            self.warn_busy(report)
        unseen = ids - {each.id for each in report.findings}
        for finding, state in report.skipped.items():
            if finding.id in unseen:
                unseen.remove(finding.id)
                outcomes.append(Outcome(finding, Result.SKIPPED, f"the server is busy: {state}"))
        for each in sorted(unseen):
            self.warn(f"There is no finding {each} now. Run `portctl audit` for the current ids.")
        if any(each.result is Result.UNKNOWN for each in outcomes):
            self.exit_code = Exit.UNREACHABLE
        elif any(each.remains for each in outcomes):
            self.exit_code = Exit.FAILED
        return self.columns, [
            (*subject(each.finding), each.finding.action, each.result.value, each.detail)
            for each in outcomes
        ]


def _ids(args: argparse.Namespace) -> set[str]:
    if bool(args.ids) == args.all:
        raise UsageError("Give either the ids of findings or --all.")
    for each in args.ids:
        if not re.fullmatch(f"[0-9a-f]{{{ID_LENGTH}}}", each):
            raise UsageError(f"{each!r} is not the id of a finding. See `portctl audit`.")
    return set(args.ids)
