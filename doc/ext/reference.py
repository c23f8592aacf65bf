"""Sphinx directives that write the reference from the code."""

import graphs
import surface
from docutils import nodes
from sphinx.ext.graphviz import graphviz
from sphinx.util.docutils import SphinxDirective

from flows.model.errors import Code
from flows.reconcile import plan
from orchestrator import conf
from orchestrator.conf import nova


def _table(headers, rows):
    lines = [".. list-table::", "   :header-rows: 1", ""]
    for row in [headers, *rows]:
        lines += [f"   {'*' if index == 0 else ' '} - {cell}" for index, cell in enumerate(row)]
    return "\n".join(lines) + "\n\n"


def _plain(text):
    return " ".join(str(text or "").split()).replace("*", r"\*").replace("`", "``")


class Flow(SphinxDirective):
    required_arguments = 1

    def run(self):
        (kind,) = self.arguments
        picture = graphviz(code=graphs.dot(kind), options={"docname": self.env.docname}, alt=kind)
        return [nodes.rubric(text=kind), picture]


class States(SphinxDirective):
    def run(self):
        return [graphviz(code=graphs.states(), options={"docname": self.env.docname}, alt="states")]


class ErrorCodes(SphinxDirective):
    def run(self):
        rows = [(f"``{code}``", code.status, code.action, _plain(code.meaning)) for code in Code]
        return self.parse_text_to_nodes(_table(("code", "status", "then", "meaning"), rows))


class Rules(SphinxDirective):
    """The reconciler's rules, for the servers of `nova` or of `others`."""

    required_arguments = 1

    def run(self):
        for_nova = {"nova": True, "others": False}[self.arguments[0]]
        rows = [
            (
                f"``{rule.kind}``",
                self._sentences(rule.facts),
                f"``{rule.action}``",
                self._sentences(rule.witnesses),
            )
            for rule in plan.TABLE
            if (rule in plan.FOR_NOVA) == for_nova
        ]
        return self.parse_text_to_nodes(_table(("kind", "facts", "action", "witnesses"), rows))

    def _sentences(self, function):
        if not function.__doc__:
            raise self.error(f"{function.__name__} needs a docstring for the table of rules.")
        return _plain(function.__doc__)


class Options(SphinxDirective):
    required_arguments = 1

    def run(self):
        text = ""
        for group, options in (nova if self.arguments == ["nova"] else conf).list_opts():
            if group not in surface.KEYSTONEAUTH_GROUPS:
                text += f".. rubric:: [{group}]\n\n" + _table(
                    ("option", "default", "meaning"),
                    [
                        (
                            f"``{each.dest}``",
                            "" if each.default in (None, {}) else f"``{each.default}``",
                            self._meaning(each),
                        )
                        for each in options
                    ],
                )
        return self.parse_text_to_nodes(text)

    def _meaning(self, option):
        choices = getattr(option.type, "choices", None) or {}
        return " ".join(
            [
                _plain(option.help),
                *(f"``{value}``: {_plain(text)}" for value, text in choices.items()),
            ]
        )


class Commands(SphinxDirective):
    def run(self):
        text = ""
        for name, summary, parser in surface.commands():
            text += f".. rubric:: portctl {name}\n\n{summary}.\n\n"
            if rows := [
                (
                    f"``{', '.join(each.option_strings) or each.dest.upper()}``",
                    _plain((each.help or "") % vars(each)),
                )
                for each in surface.own_arguments(parser)
            ]:
                text += _table(("argument", "meaning"), rows)
        return self.parse_text_to_nodes(text)


def setup(app):
    app.add_directive("flow", Flow)
    app.add_directive("states", States)
    app.add_directive("error-codes", ErrorCodes)
    app.add_directive("rules", Rules)
    app.add_directive("options", Options)
    app.add_directive("commands", Commands)
