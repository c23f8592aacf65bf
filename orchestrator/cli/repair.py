"""portctl repair"""

import argparse
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from flows.reconcile.findings import Approval
from orchestrator.cli.audit import SUBJECT, Audit, read_review, subject
from orchestrator.cli.exits import Exit, UsageError

if TYPE_CHECKING:
    from orchestrator.tools.audit.review import Decision


class Repair(Audit):
    """Show how the findings of an audit would be repaired. With --apply, repair them.

    Choose the findings by their ids, with --all, or by marking them in the file of --review.

    It repairs nothing if a live migration failed partway, the host's agent is down, or only the
    compute knows a port's PCI device. It keeps an address that the user chose, that has a floating
    IP, or whose server is not stopped. It does not claim devices or dedicated CPUs. It keeps a
    server's only allocation, and that of a migration that may not have ended.
    """

    columns = (*SUBJECT, "repair", "result", "detail")
    when_empty = "There is nothing to repair."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("ids", nargs="*", metavar="ID", help="the id of a finding, from `portctl audit`")
        add("--all", action="store_true", help="repair every finding that needs no approval")
        add("--apply", action="store_true", help="make the repairs (default: only show the plan)")
        add(
            "--security-group",
            action="append",
            default=[],
            metavar="GROUP",
            help="give this group to a lost NIC that is made again; may be repeated",
        )
        self.add_search_arguments(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        from orchestrator.tools.audit import repairs
        from orchestrator.tools.audit.repairs import Outcome, Result

        decisions = read_review(self, parsed_args)
        chosen = _chosen(parsed_args, decisions)
        reader, report = self.search(
            parsed_args, chosen, parsed_args.security_group, only_chosen=not parsed_args.all
        )
        findings = [
            each
            for each in self.unacknowledged(report, decisions)
            if each.id in chosen or each.id not in decisions
        ]
        busy = {finding.id: (finding, state) for finding, state in report.skipped.items()}
        unseen = sorted(chosen.keys() - {each.id for each in report.findings})
        for each in unseen:
            if each not in busy:
                self.warn(
                    f"There is no finding {each} now. Run `portctl audit` for the current ids."
                )
        if parsed_args.apply:
            outcomes = repairs.apply(reader, findings, self.warn, chosen)
            self.show_status("")
        else:
            outcomes = [repairs.preview(each) for each in findings]
            if any(each.result is Result.PLANNED for each in outcomes):
                self.warn("Nothing was changed. To make these repairs, add --apply.")
        if parsed_args.all:
            self.warn_busy(report)
        for finding, state in (busy[each] for each in unseen if each in busy):
            outcomes.append(Outcome(finding, Result.SKIPPED, f"the server is busy: {state}"))
        if any(each.result is Result.UNKNOWN for each in outcomes):
            self.exit_code = Exit.UNREACHABLE
        elif any(each.remains for each in outcomes):
            self.exit_code = Exit.FAILED
        return self.columns, [
            (*subject(each.finding), each.finding.action.value, each.result.value, each.detail)
            for each in outcomes
        ]


def _chosen(args: argparse.Namespace, decisions: "Mapping[str, Decision]") -> dict[str, Approval]:
    """The operator's approval of each chosen finding."""
    from orchestrator.tools.audit.review import Decision, is_id

    if (args.ids and args.all) or not (args.ids or args.all or args.review is not None):
        raise UsageError("Give either the ids of findings, --all or --review.")
    if args.security_group and len(args.ids) != 1:
        raise UsageError("--security-group needs the id of one finding.")
    for each in args.ids:
        if not is_id(each):
            raise UsageError(f"{each!r} is not the id of a finding. See `portctl audit`.")
    reviewed = {key: Approval.REVIEWED for key in decisions if decisions[key] is Decision.REPAIR}
    if args.ids:
        return {key: reviewed.get(key, Approval.NAMED) for key in args.ids}
    return reviewed
