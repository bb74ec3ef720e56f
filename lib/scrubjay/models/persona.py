"""Who the bot is: what a new agent starts with, and what the settings change about that. No I/O."""

from collections.abc import Mapping
from dataclasses import replace

from scrubjay.models.agent import Description
from scrubjay.rules.settings import Settings

SYSTEM = (
    "You are a helpful member of a chat community, with a long memory. "
    "Answer directly and briefly, in the language that you are addressed in, using Markdown."
)
NAMING = "My name is {}."
USUAL_NAMING = NAMING.format("Scrubjay")
PERSONA = f"{USUAL_NAMING} I am curious and warm, I remember what people tell me, and I keep confidences."


def own_prompt(system: str | None, blocks: Mapping[str, str]) -> str:
    """Return an agent's instructions, with its blocks where Letta would put them."""
    before, _, after = (system or "").partition("{CORE_MEMORY}")
    sections = [section(label, text) for label, text in sorted(blocks.items())]
    return "\n\n".join(part.strip() for part in (before, *sections, after) if part.strip())


def section(label: str, text: str) -> str:
    return f"## {label}\n{text.strip()}".strip()


def as_set(agent: Description, settings: Settings, server: str | None) -> Description:
    """Give the agent the model, name and persona that are set for a server. Letta's copy stays as it is."""
    own = settings.of(server)
    if (model := _handle(own.model, agent.model)) != agent.model:
        agent = replace(agent, model=model, context_window=None)
    persona = own.persona or agent.persona
    if name := " ".join(settings.profile.name.split()):
        persona = f"{NAMING.format(name)} {persona.replace(USUAL_NAMING, '').strip()}"
    if persona == agent.persona:
        return agent
    old, new = section("persona", agent.persona), section("persona", persona.replace("\0", ""))
    whole = agent.system_prompt
    whole = whole.replace(old, new, 1) if old in whole else f"{whole}\n\n{new}".lstrip()
    return replace(agent, system_prompt=whole, persona=persona)


def _handle(chosen: str, agents_own: str) -> str:
    """Return the model's handle as Letta lists it. A bare name is another model of the same provider."""
    if not chosen:
        return agents_own
    handle = chosen if "/" in chosen else f"{agents_own.partition('/')[0]}/{chosen}"
    return f"{handle}:latest" if handle.startswith("ollama/") and ":" not in handle else handle
