"""Puts attempts into words and a Markdown table."""

from collections.abc import Iterable, Sequence

from agent import Attempt

HEADER = (
    "| Task | Level | Solved | Requests | Input tokens | Output tokens | Cost | Seconds | Ended |",
    "|---|---|---|--:|--:|--:|--:|--:|---|",
)


def progress_line(attempt: Attempt) -> str:
    summary = f"{attempt.task.name} ({attempt.seconds:.0f} s, {attempt.ending})"
    return f"solved  {summary}" if attempt.solved else f"missed  {summary}: {attempt.fault}"


def table(attempts: Sequence[Attempt]) -> str:
    rows = [
        row(
            [attempt.task.name, attempt.task.level, "yes" if attempt.solved else "no", *sums([attempt]), attempt.ending]
        )
        for attempt in attempts
    ]
    solved = sum(attempt.solved for attempt in attempts)
    totals = row(["**Total**", "", f"{solved} of {len(attempts)}", *sums(attempts), ""])
    return "\n".join([*HEADER, *rows, totals])


def sums(attempts: Sequence[Attempt]) -> list[str]:
    """The cells from Requests to Seconds. One unknown cost makes the sum unknown."""
    transcripts = [attempt.transcript for attempt in attempts]
    costs = [transcript.cost for transcript in transcripts if transcript.cost is not None]
    return [
        f"{sum(transcript.requests for transcript in transcripts):,}",
        f"{sum(transcript.input_tokens for transcript in transcripts):,}",
        f"{sum(transcript.output_tokens for transcript in transcripts):,}",
        f"${sum(costs):.4f}" if len(costs) == len(attempts) else "unknown",
        f"{sum(attempt.seconds for attempt in attempts):,.1f}",
    ]


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
