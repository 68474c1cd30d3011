"""The examples in README.md and docs/, for the tests that run them."""

import re
import shlex
import textwrap
from dataclasses import dataclass

from tests.support.tree import TOP

PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)```(.*)\n((?s:.*?))^\1```$", re.MULTILINE)
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
ASSIGNMENT = re.compile(r"\w+=.*")
# What may stand before a command's name.
PREFIXES = {"sudo", "{", "}", "while", "do", "done"}


@dataclass(frozen=True)
class Statement:
    """What a user types at one prompt, and what the page says that it prints."""

    text: str
    output: str = ""

    @property
    def commands(self):
        return commands_in(self.text)


@dataclass(frozen=True)
class Block:
    page: str
    heading: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}.md:{self.line}"

    @property
    def statements(self):
        text = self.text.replace("\\\n", " ")
        if self.language == "console":
            found = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
        else:
            found = [
                (line, "") for line in re.findall(r"^.*\{\n(?s:.*?)^\}$|^.+", text, re.MULTILINE)
            ]
        return [Statement(re.sub(r"(^|\s+)# .*", "", typed), output) for typed, output in found]


def prose_of(page):
    """With as many lines as the page."""
    return FENCE.sub(lambda fence: "\n" * fence[0].count("\n"), page.read_text())


def blocks(*languages):
    """With no languages, all."""
    found = []
    for page in PAGES:
        text, prose = page.read_text(), prose_of(page).split("\n")
        assert "```" not in "".join(prose), f"{page} has a block that does not end"
        for fence in FENCE.finditer(text):
            line = text.count("\n", 0, fence.start()) + 1
            heading = HEADING.findall("\n".join(prose[:line]))[-1]
            found.append(Block(page.stem, heading, line, fence[2], textwrap.dedent(fence[3])))
    return [block for block in found if not languages or block.language in languages]


def example(page, language, containing=""):
    """The text of the page's first such block."""
    return next(b.text for b in blocks(language) if b.page == page and containing in b.text)


def commands_in(text):
    """Each simple command's words, without variables and redirections."""
    words = shlex.shlex(text.replace("\n", " ; "), posix=True, punctuation_chars=True)
    words.whitespace_split = True
    commands = [[]]
    for word in words:
        if word in ("<", ">", ">>"):
            next(words)
        elif word in ("|", "||", "&", "&&", ";", "(", ")"):
            commands.append([])
        elif commands[-1] or not (word in PREFIXES or ASSIGNMENT.fullmatch(word)):
            commands[-1].append(word)
    return [command for command in commands if command]


def write_token_files(text, folder):
    for name in re.findall(r"token_file: ([\w.]+)", text):
        (folder / name).write_text(f"the token in {name}\n")
