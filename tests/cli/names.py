"""A name that would steer Rich, a browser or a terminal, and how it must be shown."""

UNRULY = "[red]a[/nope]:fire:<b>\x1b[2J\x9b1m\u2028\u202e\nz"
SHOWN = r"[red]a[/nope]:fire:<b>\x1b[2J\x9b1m\u2028\u202e\nz"


def is_inert(output):
    return output.replace("\n", "").isprintable()
