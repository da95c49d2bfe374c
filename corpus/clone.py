"""The files of a clone as they were at a commit, less those of the people who stay out."""

import re
import subprocess
from pathlib import Path

from corpus.sources import ACCEPTANCE, DEVELOPMENT, Source
from ugac_med.errors import UserError

KEPT_OUT = re.compile("|".join(ACCEPTANCE + DEVELOPMENT))


class Clone:
    """Reads git's objects, so it does not matter what is checked out."""

    def __init__(self, clones: Path, source: Source) -> None:
        self.folder = clones / source.repository.split("/")[1]
        listing = self._git("ls-tree", "-r", "-z", "--full-tree", source.commit)
        if listing is None:
            raise UserError(
                f"{self.folder} is no clone with the commit {source.commit[:8]}. "
                f"Run: git clone https://github.com/{source.repository} {self.folder}"
            )
        entries = (entry.split("\t", 1) for entry in listing.decode().split("\0") if entry)
        # All reading goes through this table, so those who stay out cannot be opened.
        self._objects = {
            path: about.split()[2] for about, path in entries if not KEPT_OUT.search(path)
        }

    def matching(self, pattern: str) -> list[re.Match[str]]:
        found = [match for path in self._objects if (match := re.fullmatch(pattern, path))]
        if not found:
            raise UserError(f"{self.folder} holds no file like {pattern}.")
        return found

    def read(self, *paths: str) -> list[bytes]:
        request = "".join(f"{self._objects[path]}\n" for path in paths)
        reply = self._git("cat-file", "--batch", given=request.encode()) or b""
        contents, start = [], 0
        for path in paths:
            body = reply.find(b"\n", start) + 1
            header = reply[start:body].split()
            if len(header) != 3:
                raise UserError(f"{self.folder} lacks the content of {path}. Clone it again.")
            contents.append(reply[body : body + int(header[2])])
            start = body + int(header[2]) + 1
        return contents

    def _git(self, *arguments: str, given: bytes = b"") -> bytes | None:
        command = ["git", "-C", str(self.folder), *arguments]
        done = subprocess.run(command, input=given, capture_output=True, check=False)
        return None if done.returncode else done.stdout
