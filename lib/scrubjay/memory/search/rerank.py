"""Late interaction, as in ColBERT: each token of a query is matched with a text's closest token. No I/O.

One vector for a whole text blurs the single word that answers a question.
"""

from collections.abc import Sequence

import numpy as np

from scrubjay.memory.search.models import Tokens


def closeness_by_token(query: Tokens, texts: Sequence[Tokens]) -> list[float]:
    """1 for a text that says the same. A token counts for more the fewer of the texts have it."""
    holders = np.sum([np.isin(query.ids, text.ids) for text in texts], axis=0)
    worth = np.log((len(texts) + 2) / (holders + 1))
    asked, *given = (
        each.vectors / np.linalg.norm(each.vectors, axis=1, keepdims=True) for each in (query, *texts)
    )
    return [float(np.average((asked @ text.T).max(axis=1), weights=worth)) for text in given]
