// A plan as text: a line for each node, with no expressions and so no literals.
#pragma once

#include "nodes/plannodes.h"

#include "text.h"

// The text lasts until the next call. This reads the catalogs, so call it only when the plan is
// about to run; the only errors that it raises are those of any such read, as for a cancel.
Text outline_of(const PlannedStmt *statement);
