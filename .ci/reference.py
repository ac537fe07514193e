"""Makes the API reference in build/docs/html, and fails if a public name has no comment.

Doxygen reports most such names itself. It passes over types, enumerators and macros, which are
found here in its XML.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "build" / "docs"

# The macros outside base/ and detail/ that are for the library's own use.
INTERNAL_MACROS = (
    "KDISPATCH_ASSERT",
    "KDISPATCH_CONFIG_RULES",
    "KDISPATCH_THROW_UNLESS",
    "KDISPATCH_EXTERN",
    "KDISPATCH_PARTS",
)


def is_documented(element: ElementTree.Element) -> bool:
    parts = element.findall("briefdescription") + element.findall("detaileddescription")
    return any(text.strip() for part in parts for text in part.itertext())


def undocumented_names(page: Path) -> list[str]:
    tree = ElementTree.parse(page)
    types = [one for one in tree.iter("compounddef") if one.get("kind") in ("class", "struct")]
    public = [one for one in types if one.get("prot") == "public"]
    names = [one.findtext("compoundname", "") for one in public if not is_documented(one)]
    for member in tree.iter("memberdef"):
        name = member.findtext("name", "")
        values = member.findall("enumvalue")
        names += [f"{name}::{one.findtext('name')}" for one in values if not is_documented(one)]
        if member.get("kind") == "define" and not is_documented(member):
            in_base = any(
                re.search(r"\bbase/", at.get("file", "")) for at in member.iter("location")
            )
            if not in_base and name not in INTERNAL_MACROS:
                names.append(name)
    return names


if __name__ == "__main__":
    shutil.rmtree(OUTPUT, ignore_errors=True)
    OUTPUT.mkdir(parents=True)
    status = subprocess.run(["doxygen", ".ci/Doxyfile"], cwd=ROOT, check=False).returncode
    missing = {name for page in OUTPUT.glob("xml/*.xml") for name in undocumented_names(page)}
    sys.exit("\n".join(f"{name} is not documented" for name in sorted(missing)) or status)
