"""Lets an operator steer a waiting run, from its own terminal or another of the same user.

The run opens a `channel.Channel` and `prompts.Prompts`, and calls their `take()` whenever their
`fileno()` is readable. Another process reaches it with `remote.send`. `codes` binds an
acknowledgement to the content that was shown. Requests and replies are JSON objects.
"""
