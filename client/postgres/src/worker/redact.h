// Hides what the parser does not accept of a running command.
//
// The status array holds whatever a client sent, even what the server could not parse. In such
// a text a secret can look like a name, which the collector would keep.
#pragma once

#include "text.h"

// The part of a command that is safe to show: all that is known to be SQL, or else its verb.
// `cut` says whether the command is only a start, and then whether the result is.
Text redact_unparsed(Text command, bool *cut);
