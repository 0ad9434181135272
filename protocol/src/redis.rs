//! What both the collector and its senders know of Redis's commands.

/// Whether the first argument is a subcommand rather than a key or a value. `command` is in upper case.
pub fn has_subcommands(command: &[u8]) -> bool {
    matches!(
        command,
        b"ACL"
            | b"CLIENT"
            | b"CLUSTER"
            | b"COMMAND"
            | b"COMMANDLOG"
            | b"CONFIG"
            | b"DEBUG"
            | b"FUNCTION"
            | b"HOTKEYS"
            | b"LATENCY"
            | b"MEMORY"
            | b"MODULE"
            | b"OBJECT"
            | b"PUBSUB"
            | b"SCRIPT"
            | b"SENTINEL"
            | b"SLOWLOG"
            | b"XGROUP"
            | b"XINFO"
            | b"FT.CONFIG"
            | b"FT.CURSOR"
            | b"GRAPH.CONFIG"
            | b"JSON.DEBUG"
    )
}
