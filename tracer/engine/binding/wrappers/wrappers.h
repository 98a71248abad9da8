/* What stands around the program's own code: zones, decorated functions and their generators. */
#pragma once
#include "binding/recorder.h"

extern PyTypeObject ZoneType, TracedType, TracedMethodType, CallType, GeneratorType, AwaitableType,
    CoroutineType, SuspensionType, StackMirrorType, ShadowStackType;

PyObject *zone_new(RecorderObject *, uint32_t location);
PyObject *traced_new(PyObject *module, PyObject *args);

/* Returns the current thread for a wrapper, which must not raise on its own account. If there is no
 * memory or stack to set one up, the call is counted as lost and no exception is set. */
Thread *wrapper_adopt(RecorderObject *);

HOT Thread *wrapper_thread(RecorderObject *recorder)
{
    return likely(recorder->os_thread_id == os_thread.id) ? recorder->current : wrapper_adopt(recorder);
}

/* Returns the wrapper's own attribute, or else the wrapped object's. */
PyObject *forward_attribute(PyObject *wrapper, PyObject *wrapped, PyObject *name);
