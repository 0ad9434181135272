// Bind parameters as the server's log writes them: $1 = '7', $2 = NULL.
//
// The server's own BuildParamLogString prints each value whole before it cuts it, and lets any
// error fail the statement. Here the cost follows log_parameter_max_length.
#pragma once

#include "nodes/params.h"

#include "text_buffer.h"

// Returns a text in the buffer, which is empty if the parameters cannot be printed. The only
// errors that it raises are interrupts, such as a cancel.
Text parameters_format(ParamListInfo parameters, TextBuffer *buffer);
