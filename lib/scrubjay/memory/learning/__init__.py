"""The background pass that turns what people have said into memories.

A turn keeps its sender's statements as an unlearned line. After a quiet time, a pass asks the model for each
line's facts, and then how each compares with what is known. The model only labels, and code decides the rest:
a fact belongs to its speaker, and its scope is the narrower of the place when they spoke and at the pass. A
fact with under half of its words from the message is swapped for the person's own sentence, because small
models translate and invent.
"""
