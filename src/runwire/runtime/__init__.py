"""Accepting, scheduling and running messages, and feeding their events to readers. `core` wires it up.

What callers do     intake, answers, files, quotas
What they read      reading, streams, trajectory, directory
A session's state   records, sessions, waits, ending, retention
Which run goes      scheduler, claims, presence, execution
Inside a run        agent, run, attempt, steps, questions, branches, output, journal, values, transcript
To the store        writer, ticker, and back out through feed
Around it all       telemetry, blocking, threads
"""
