"""The POSIX shell scripts that start and guard a command.

Each reaches its shell as one line of standard input. So no token is in any process's arguments, and
no user's text meets the login shell, whose quoting rules are unknown.
"""

import secrets
import shlex
from collections.abc import Mapping, Sequence

# `read` takes no more than its line, which leaves the rest of the input to the script.
SHELL = ("sh", "-c", 'IFS= read -r script && eval "$script"')
STOP_GRACE_SECONDS = 5

# A script reports to us by printing a mark: `MARK`, a number and a newline. Marks share their streams with
# whatever a login or a command prints, so `MARK` is random. Its first byte is rare in text, and appears
# nowhere else in a mark.
_NONCE = secrets.token_hex(16)
MARK = f"\036{_NONCE} ".encode()
_PRINT_MARK = f"printf '\\036{_NONCE} %s\\n'"
_PRINT_READY = f"{_PRINT_MARK} $$; {_PRINT_MARK} $$ >&2"
# OpenSSH gives a command a process group of its own. Dropbear shares its own, which must not be signalled.
_LEAD_A_GROUP = f'kill -0 "-$$" 2>/dev/null && exec {shlex.join(SHELL)}; exec setsid {shlex.join(SHELL)}'

# Reads a process group's id, then the names of signals for it, or `ping`, which it answers. When its input
# ends, it ends the group and answers again: that also happens if we are killed, or the connection breaks.
GUARD = (
    f"trap '' PIPE HUP; {_PRINT_READY}; exec 2>/dev/null; read -r group || exit; "
    f'while read -r name; do if [ "$name" = ping ]; then {_PRINT_MARK} 0; '
    'else kill "-$name" "-$group"; fi; done; '
    f'kill -TERM "-$group"; left={STOP_GRACE_SECONDS}; '
    'while kill -0 "-$group"; do '
    'if [ "$left" = 0 ]; then kill -KILL "-$group"; break; fi; '
    f"sleep 1; left=$((left - 1)); done; {_PRINT_MARK} 0\n"
)


def mark(number: int) -> bytes:
    return b"%b%d\n" % (MARK, number)


def launcher(argv: Sequence[str], environment: Mapping[str, str], *, marks_exit: bool) -> str:
    """A script that prints its process group's id, and runs `argv` once it is sent an empty line.

    The script outlives the command, to turn death by signal N into 128 + N where ssh would say 255. Processes
    that the command left behind would hold the connection open. So with `marks_exit` the script then marks
    both outputs with the status, and otherwise it ends those processes.
    """
    exports = "".join(f"export {_word(f'{name}={value}')}; " for name, value in environment.items())
    ending = f"{_PRINT_MARK} $status; {_PRINT_MARK} $status >&3" if marks_exit else "kill -TERM 0"
    return (
        f"{_LEAD_A_GROUP}\n"
        "newline=$(printf '\\n.'); newline=${newline%.}; "
        f"{_PRINT_READY}; read -r go || exit; trap : HUP INT QUIT TERM USR1 USR2; exec 3>&2 2>/dev/null; "
        f"(set -- {' '.join(map(_word, argv))}; {exports}"
        f'exec "$@" 2>&3 3>&-); status=$?; {ending}; exit $status\n'
    )


def _word(text: str) -> str:
    return '"$newline"'.join(shlex.quote(line) for line in text.split("\n"))
