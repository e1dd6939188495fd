"""Help in plain text, since Rich takes longer to import than all the rest of `--help`."""

from collections import defaultdict
from typing import Any

from typer.core import TyperGroup


def examples(*lines: str) -> str:
    """A command's epilog. The \\b keeps the lines from being joined."""
    return "\n".join(["\b", "Examples:", *(f"  jobworker {line}" for line in lines)])


class Sections(TyperGroup):
    """Lists the commands under their headings, which Typer does only with Rich."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        width = max(map(len, self.commands))
        for name, command in self.commands.items():
            heading = getattr(command, "rich_help_panel", None) or "Commands"
            sections[heading].append((name.ljust(width), command.get_short_help_str(limit=200)))
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)
