"""Recordings for the tests and the benchmarks, spoken by espeak-ng."""

import subprocess
from pathlib import Path

STORY = (
    "Every morning the old farmer walks down to the river with his dog. "
    "They watch the boats go by, and then they return home for breakfast. "
    "In the summer the children from the village come to help him in the garden. "
    "They pick apples and carry them to the market in the city. "
    "When winter comes, the water turns to ice, and the road is covered with snow. "
    "Then he stays in the house and reads a good book by the fire."
)
SEQUEL = (
    "Last year his daughter came to visit him from the other side of the country. "
    "She is a doctor, and she works in a large hospital near the sea. "
    "They talked for many hours about her mother, and about the future of the farm. "
    "In the end they decided to keep it in the family."
)
# The voice and the text of each.
RECORDINGS = {
    "short": ("en-us", "Every morning the old farmer walks down to the river with his dog."),
    "german": ("de", "Guten Morgen. Heute ist das Wetter sehr schön, und wir gehen in die Stadt."),
    "window": ("en-us", STORY),  # just under 30 s
    "long": ("en-us", f"{STORY} {SEQUEL} {STORY}"),
}
# These have no entry in whisper_reference.json.
OTHER_RECORDINGS = {
    "doctor": ("en-us", "She is a doctor, and she works in a large hospital near the sea."),
    "word": ("en-us", "Yes."),
    "no": ("en-us", "No."),
    "notice": ("en-us", "Please leave the building now."),
    "news": ("de", "Guten Morgen, meine Damen und Herren. Heute sprechen wir über Deutschland."),
    "whispered": ("en+whisper", RECORDINGS["short"][1]),
    "refusals": ("en-us", "no, " * 25),  # Greedy decoding goes on with these without end.
}
WORDS_A_MINUTE = 136


def speak(name: str, path: Path) -> Path:
    """Writes a WAV file: mono, 16 bits, 22,050 Hz."""
    voice, text = (RECORDINGS | OTHER_RECORDINGS)[name]
    options = ("-v", voice, "-s", str(WORDS_A_MINUTE), "-w", str(path))
    subprocess.run(["espeak-ng", *options], input=text.encode(), check=True)
    return path
