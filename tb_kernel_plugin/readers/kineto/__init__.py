"""Kineto's Chrome-trace JSON, in every dialect from the legacy autograd profiler's on.

Read: complete (``X``) events, ``B``/``E`` pairs, flow starts and ends, thread names, and the
allocators' instants.
Passed over: other instants, counters, and the categories that ``categories.py`` marks as not work.

``document`` cuts the text into chunks. In any process, ``chunk`` turns each into columns:
``repeats`` finds the events that differ only in their numbers, ``batch`` has ``decode`` read one
of each kind, and ``collect`` makes the rows. ``decode`` calls ``repair`` where the JSON is invalid.
``merge`` joins the chunks.
"""
