"""Words changes as Slack messages, within Slack's limits, and so that users' text stays text."""

import heapq
import html
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from jobworker.http.links import is_web_address, job_page, workflow_page
from jobworker.job import Json, Record, moment
from jobworker.redaction import escape_controls, excerpt, valid_unicode
from jobworker.wording import span

# Slack allows 50 blocks, and 3,000 characters in each. It also refuses blocks of about 13,000 characters in
# all, though it does not document that.
_MOST_LISTED, _MOST_CHARACTERS = 20, 10_000
# Escaping can make a text five times as long, and a job's block must fit even then.
_NAME_CHARACTERS, _ERROR_CHARACTERS = 80, 200
_LONGEST_LINK = 450
_CONNECTIONS_COUNTED = 5

# A question comes first, then the worst news. They are the last to be left out of a digest.
_EMOJI = {
    "approval": ":raising_hand:",
    "failed": ":x:",
    "timed_out": ":alarm_clock:",
    "stuck": ":warning:",
    "late": ":hourglass_flowing_sand:",
    "cancelled": ":no_entry_sign:",
    "succeeded": ":white_check_mark:",
    "skipped": ":fast_forward:",
}
_RANKS = {news: rank for rank, news in enumerate(_EMOJI)}


@dataclass(frozen=True)
class Messages:
    namespace: str
    web_url: str | None

    def digest(self, changes: Sequence[Record]) -> Json:
        if len(changes) == 1:
            (change,) = changes
            summary = self._titled(f"{_name(change)} {_verb(change)}{_place(change)}")
            return _message(summary, [self._entry(change)])
        counts = Counter(map(_news, changes))
        parts = (f"{counts[news]:,} {news.replace('_', ' ')}" for news in sorted(counts, key=_rank))
        subjects = " and ".join(sorted({f"{change.about}s" for change in changes})).capitalize()
        summary = self._titled(f"{subjects}: {', '.join(parts)}")
        entries = self._entries_that_fit(changes)
        rest = [change for number, change in enumerate(changes) if number not in entries]
        listed = [entries[number] for number in sorted(entries)]
        return _message(summary, [f"*{summary}*", *listed, *([self._count_of(rest)] if rest else [])])

    def bare(self, change: Record) -> Json:
        """With no text of the user's or the service's, for a change whose message Slack has refused."""
        text = self._titled(f"{change.about.capitalize()} {_text(change.id)} {_verb(change)}")
        command = "workflow status" if change.about == "workflow" else "status"
        return {"text": f"{text}. {self._console(change) or f'See `jobworker {command}`.'}"}

    def _console(self, change: Record) -> str:
        if change.error_kind == "never_started":
            return ""
        page = workflow_page if change.about == "workflow" else job_page
        return _link(page(self.web_url, change.id), "Console")

    def _titled(self, summary: str) -> str:
        return summary if self.namespace == "default" else f"[{self.namespace}] {summary}"

    def _entries_that_fit(self, changes: Sequence[Record]) -> dict[int, str]:
        """By their places among the changes."""
        entries, room = {}, _MOST_CHARACTERS
        for number in heapq.nsmallest(_MOST_LISTED, range(len(changes)), lambda n: _rank(_news(changes[n]))):
            entry = self._entry(changes[number])
            if (size := len(json.dumps(_section(entry)))) <= room:
                entries[number], room = entry, room - size
        return entries

    def _entry(self, change: Record) -> str:
        emoji = _EMOJI.get(_news(change), ":gear:")
        parts = (
            f"{emoji} `{_name(change)}` {_verb(change)}{_place(change)}{_timing(change)}",
            f"scheduled for {moment(change.scheduled_at):%Y-%m-%d %H:%M} UTC" if change.scheduled_at else "",
            f"{change.failed_steps:,} steps failed" if change.failed_steps > 1 else "",
            f"attempt {change.attempt}" if change.attempt > 1 else "",
            _link(change.url, "Run"),
            _link(change.step_id and job_page(self.web_url, change.step_id), "Step"),
            self._console(change),
            f"`{_text(change.id)}`" if _name(change) != change.id else "",
        )
        if change.event == "approval":
            question = _text(change.question or "", _ERROR_CHARACTERS)
            return " · ".join(filter(None, parts)) + f"\n`{question}`\n{self._how_to_answer(change)}"
        cause = (change.stalled or change.held) if _is_overdue(change) else (change.held or change.error)
        first, *rest = (cause or "").strip().split("\n")
        headline = _text(first, _ERROR_CHARACTERS)
        remedy = _text(rest[-1], _ERROR_CHARACTERS) if rest and _news(change) == "stuck" else ""
        return " · ".join(filter(None, parts)) + "".join(f"\n`{line}`" for line in (headline, remedy) if line)

    def _how_to_answer(self, change: Record) -> str:
        link = _link(job_page(self.web_url, change.id), "Approve or reject")
        return link or f"Answer with `jobworker approve {_text(change.id)}`, or `reject`."

    def _count_of(self, rest: Sequence[Record]) -> str:
        counts = Counter(f"on {_text(each.connection)}" if each.connection else "workflows" for each in rest)
        parts = [f"{count:,} {place}" for place, count in counts.most_common(_CONNECTIONS_COUNTED)]
        others = ", and others" if len(counts) > len(parts) else ""
        console = _link(self.web_url, "Open the console") or "See `jobworker list`."
        return f"And {len(rest):,} more: {', '.join(parts)}{others}. {console}"


def _message(summary: str, sections: Sequence[str]) -> Json:
    """`text` is what a phone's notification shows."""
    blocks = list(map(_section, sections))
    return {"text": summary, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _section(text: str) -> Json:
    """Without `verbatim`, Slack turns a plain @here or #general into a mention or a link."""
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}


def _news(change: Record) -> str:
    return change.event or ("stuck" if change.held else change.outcome)


def _rank(news: str) -> int:
    return _RANKS.get(news, len(_RANKS))


def _verb(change: Record) -> str:
    if change.event == "approval":
        return "waits for approval"
    if not change.state.ended:
        return f"is {_news(change)}"
    return f"was {change.outcome}" if change.state == "cancelled" else change.state.replace("_", " ")


def _name(change: Record) -> str:
    name = _text("/".join(filter(None, (change.workflow_name, change.name or change.key))))
    return name or _text(change.id)


def _is_overdue(change: Record) -> bool:
    """A schedule's time that got no job is late too, but has only an error to show."""
    return change.event == "late" and change.error_kind != "never_started"


def _place(change: Record) -> str:
    if change.about == "job":
        return f" on {_text(change.connection)}"
    return f" at step {_text(change.step)}" if change.step else ""


def _timing(change: Record) -> str:
    if _is_overdue(change):
        return f": still {change.state} after {span((change.warn_after or 0) / 1000)}"
    if change.ended_at and change.started_at:
        return f" after {span((change.ended_at - change.started_at) / 1000)}"
    return ""


def _text(text: str, limit: int = _NAME_CHARACTERS) -> str:
    """One line that can mention nobody, link nowhere, and not end the code span that it stands in."""
    line = excerpt(escape_controls(" ".join(excerpt(text, 10 * limit).split())), limit).replace("`", "'")
    # A notification's text has no `verbatim`, so a zero-width space parts an @ from its name.
    return html.escape(re.sub(r"(?<![^\W_])@(?=\w)", "@\u200b", line), quote=False)


def _link(url: str | None, label: str) -> str:
    """Empty for what is no web address, or too long."""
    if not (url and is_web_address(url)):
        return ""
    target = html.escape(quote(valid_unicode(url), safe="%/:?#[]@!$&'()*+,;="), quote=False)
    return f"<{target}|{label}>" if len(target) <= _LONGEST_LINK else ""
