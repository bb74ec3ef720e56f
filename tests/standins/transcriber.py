"""OpenAI's transcription API. Its model hears whatever `recording` put after a file's header."""

import wave
from email import message_from_bytes
from io import BytesIO

from tests.standins.server import Refusal, Reply, StandIn

KEY, MODEL = "sk-speech-0123456789", "tiny-speech"
MAX_BYTES = 25 * 2**20
HEADERS = {"ogg": b"OggS\0\x02" + bytes(40), "m4a": b"\0\0\0\x20ftypM4A " + bytes(40)}


def recording(words, extension="ogg"):
    # Backwards, so that a search of the workspace for the words does not find the file.
    return HEADERS[extension] + words[::-1].encode()


class Transcriber(StandIn):
    @property
    def env(self):
        return {
            "SCRUBJAY_TRANSCRIBE_URL": f"{self.url}/v1",
            "SCRUBJAY_TRANSCRIBE_MODEL": MODEL,
            "SCRUBJAY_TRANSCRIBE_KEY": KEY,
        }

    def handle(self, call):
        if (call.method, call.path) != ("POST", "/v1/audio/transcriptions"):
            raise Refusal(404, {"error": {"message": "Invalid URL"}}, violation="unknown path")
        if call.headers.get("Authorization") != f"Bearer {KEY}":
            raise Refusal(401, {"error": {"message": call.headers.get("Authorization")}})
        form = message_from_bytes(f"Content-Type: {call.headers['Content-Type']}\r\n\r\n".encode() + call.raw)
        parts = {part.get_param("name", header="Content-Disposition"): part for part in form.get_payload()}
        if parts["model"].get_payload() != MODEL:
            raise Refusal(404, {"error": {"code": "model_not_found"}})
        if parts["file"].get_filename().endswith(".wav"):
            with wave.open(BytesIO(parts["file"].get_payload(decode=True))) as sound:
                if sound.getnframes() < sound.getframerate() / 10:
                    raise Refusal(400, {"error": {"code": "audio_too_short"}})
            return Reply(200, {"text": ""})
        data, header = parts["file"].get_payload(decode=True), HEADERS.get(parts["file"].get_filename()[-3:])
        if not (header and data.startswith(header) and len(data) <= MAX_BYTES):
            raise Refusal(
                400, {"error": {"message": "Invalid file format."}}, violation="a file it cannot take"
            )
        return Reply(200, {"text": " " + data.removeprefix(header).decode()[::-1]})
