"""A real model tells the time through `mcp-server-time`, and sums up a page."""

import json
import re
import sys
import tempfile
from pathlib import Path

from benchmarks import real_model
from benchmarks.real_model import community, show
from benchmarks.smol.ollama import ollama
from tests.acting.office import everywhere
from tests.extensions.servers import TIME_SERVER
from tests.standins.site import Site

PAGE = """<title>Lantern Street library</title><article><h1>The library is moving</h1>
<p>The Lantern Street library closes on 3 May, and opens again on 21 June in the old tram depot.</p>
<p>The new building has a seed exchange and a recording studio. Books that are due meanwhile may be kept.</p>
</article>"""


def main():
    with ollama() as url, Site() as site, tempfile.TemporaryDirectory(prefix="scrubjay-bench-") as folder:
        real_model.SETTINGS["fetchHosts"] = [site.host]
        env = everywhere(Path(folder), time=TIME_SERVER | {"autoApprove": ["get_current_time"]})
        with community(env | {"SCRUBJAY_MODEL": "ollama/smol", "OLLAMA_BASE_URL": url}) as place:
            discord = place.chat.service

            def ask(text):
                answer = place.say(channel := discord.channel(), discord.user(), text, most_tokens=150)
                lines = place.bot.context(place.chat.folder(channel))
                results = [json.dumps(line["content"]) for line in lines if line["type"] == "tool_result"]
                show(f"{text}\n  tools gave: {' '.join(results)[:300]}\n  answer: {answer}")
                return answer, " ".join(results)

            answer, results = ask("what time is it in Tokyo?")
            told = re.search(r"T(\d\d):(\d\d):\d\d\+09:00", results)
            tells_time = told and re.search(
                rf"\b0?({int(told[1])}|{int(told[1]) % 12 or 12}):{told[2]}", answer
            )
            answer, _ = ask(f"sum up {site.page('/news', PAGE)}")
            sums_up = re.search("(?i)tram depot", answer)
    show(f"The time: {'right' if tells_time else 'WRONG'}. The page: {'right' if sums_up else 'WRONG'}")
    return not (tells_time and sums_up)


if __name__ == "__main__":
    sys.exit(main())
