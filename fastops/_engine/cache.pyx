"""The one plan cache, and the compiled entry of every operator.

A call is described, and its signature looked up: first the free one, then the exact one. A hit runs
the plan. Otherwise the operands are taken in, which turns lists and tensors into arrays, and it is
looked up again. Only then does the operator's planner run. It returns a `Plan`, or a function to
call with the arguments instead. A plan is kept under the free signature if it can serve all that
this leaves out.

The cache has two generations. When the young one is full, it replaces the old one, and a hit in
the old one moves the plan back among the young.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcmp

from fastops._engine.blocks cimport TARGET
from fastops._engine.plan cimport Plan
from fastops._engine.signature cimport (
    DESCRIBED, NEEDS_INTAKE, Parameter, Signature, as_tuple, describe, items_of, release,
    start_signature,
)
from fastops._runtime.sizes cimport idx
from fastops._simd.table cimport MAX_LOOPS

cnp.import_array()

cdef extern from "Python.h":
    ctypedef object (*PyCFunction)(object, object)
    ctypedef struct PyMethodDef:
        const char* ml_name
        PyCFunction ml_meth
        int ml_flags
        const char* ml_doc
    enum: METH_FASTCALL
    object PyCFunction_NewEx(PyMethodDef* definition, object owner, void* module)

cdef enum:
    GENERATION_BYTES = 8 << 20
    ENTRY_BYTES = 2048  # about what the objects of a small plan take, beside its tables
    MOST_PARAMETERS = 24
    RECENT = 512

# Threads share these, so they are declared `object`. From a `list` or a `dict`, Cython borrows an
# item before it takes a reference, and without the GIL another thread can free the item in between.
cdef object young = {}
cdef object old = {}
cdef object recent = [None] * RECENT  # young entries, by hash: found sooner than in a dict
cdef idx young_bytes = 0
cdef list recorded = []
cdef bint recording = False


@cython.final
cdef class Entry:
    cdef bytes words
    cdef list keep  # the objects whose addresses are among the words
    cdef object action
    cdef idx nbytes


cdef inline uint64_t _hash(const Signature* signature) noexcept:
    cdef uint64_t total = 0, factor = 0x9e3779b97f4a7c15ULL
    cdef idx k
    for k in range(signature.length):  # The products do not wait for one another.
        total += (signature.words[k] ^ signature.words[k] >> 29) * factor
        factor += 0xd1342543de82ef96ULL + (factor << 6)
    return total >> 4


cdef inline bint _matches(bytes words, const Signature* signature) noexcept:
    cdef idx size = signature.length * sizeof(uint64_t)
    return len(words) == size and not memcmp(<const char*>words, signature.words, size)


cdef inline idx _place_of(uint64_t key) noexcept:
    return key >> 40 & (RECENT - 1)


cdef int _remember(uint64_t key, Entry entry) except -1:
    global young_bytes
    if entry.nbytes > GENERATION_BYTES:
        return 0
    if young_bytes + entry.nbytes > GENERATION_BYTES:
        young_bytes = 0
        old.clear()
        old.update(young)
        young.clear()
        recent[:] = [None] * RECENT
    young_bytes += entry.nbytes
    young[<object>key] = recent[_place_of(key)] = entry
    return 0


cdef inline Entry _entry_of(const Signature* signature):
    cdef uint64_t key = _hash(signature)
    cdef idx place = _place_of(key)
    entry = recent[place]
    if entry is None or not _matches((<Entry>entry).words, signature):
        entry = young.get(key)
        if entry is None:
            entry = old.get(key)
            if entry is None:
                return None
            _remember(key, entry)
        if not _matches((<Entry>entry).words, signature):
            return None
        recent[place] = entry
    return <Entry>entry


cdef inline object _find(const Signature* signature, idx* lengths):
    """Return what to do for a call, or None."""
    cdef Entry entry = _entry_of(signature)
    if entry is None:
        return None
    action = entry.action
    if type(action) is Plan and (<Plan>action).free and not (<Plan>action).bind(signature, lengths):
        return None
    return action


cdef int _keep(uint64_t key, bytes words, list keep, action) except -1:
    cdef Entry entry = Entry.__new__(Entry)
    entry.words, entry.keep, entry.action = words, keep, action
    entry.nbytes = ENTRY_BYTES + len(words) + ((<Plan>action).nbytes if type(action) is Plan else 0)
    return _remember(key, entry)


cdef inline bint _is_borrowed(cnp.ndarray array) noexcept:
    """Tell whether an array's memory belongs to something other than NumPy."""
    cdef void* base = <void*>cnp.PyArray_BASE(array)
    while base and cnp.PyArray_Check(<object>base):
        base = <void*>cnp.PyArray_BASE(<cnp.ndarray>base)
    return base != NULL


@cython.final
cdef class Operator:
    cdef Parameter parameters[MOST_PARAMETERS]
    cdef int count
    cdef bint has_free
    cdef tuple intakes
    cdef object planner
    cdef object on_write

    cdef inline object _look_up(self, Signature* signature, void** arguments, idx* lengths):
        cdef int outcome = describe(
            signature, self.parameters, arguments, self.count, self.has_free
        )
        action = _find(signature, lengths) if outcome == DESCRIBED else None
        cdef bint is_free = signature.free_lengths or signature.free_scalar != NULL
        if action is None and outcome == DESCRIBED and is_free:
            if describe(signature, self.parameters, arguments, self.count, False) == DESCRIBED:
                action = _find(signature, lengths)
        return action

    cdef tuple _take_in(self, void** given):
        cdef list arguments = list(as_tuple(given, self.count))
        for k, name, intake, optional in self.intakes:
            if arguments[k] is not None or not optional:
                arguments[k] = intake(arguments[k], name)
        return tuple(arguments)

    cdef bytes _words(self, Signature* signature, tuple arguments, bint free):
        """Describe a call that has been taken in; return None if its plan cannot be kept."""
        cdef int outcome = describe(
            signature, self.parameters, items_of(arguments), self.count, free
        )
        if outcome == NEEDS_INTAKE:
            raise TypeError("a BlockedArray has no data; it was not made by its constructor")
        if outcome == DESCRIBED:
            return (<char*>signature.words)[:signature.length * sizeof(uint64_t)]

    cdef object _plan(self, Signature* signature, tuple arguments, idx* lengths):
        """Plan a call, and keep the plan. `signature` ends up describing the call."""
        cdef list keep = []
        cdef uint64_t exact_key
        cdef Plan plan
        signature.keep = <void*>keep
        try:
            exact = self._words(signature, arguments, False)
            action = self.planner(*arguments)
            if self._words(signature, arguments, False) != exact:
                return None  # Another thread has changed an argument meanwhile.
            words, exact_key = exact, _hash(signature)
            plan = <Plan>action if type(action) is Plan else None
            if plan is not None and (plan.free or plan.cast is not None):
                plan.bind(signature, lengths)
                words = self._words(signature, arguments, True)
                if (signature.free_lengths and not plan.free) or (
                    signature.free_scalar and plan.cast is None
                ):
                    words = self._words(signature, arguments, False)
        finally:
            signature.keep = NULL
        if exact is None or words is None:
            return action
        # Plans that differ only in their fixed lengths have the same free words. The latest takes
        # those, and its exact words too, so that two such calls in turn do not evict each other.
        if words != exact and _entry_of(signature) is not None:
            _keep(exact_key, exact, keep, action)
        _keep(_hash(signature), words, keep, action)
        return action

    cdef inline object _call(self, Signature* signature, void** given):
        cdef idx lengths[MAX_LOOPS]
        cdef void** arguments = given
        cdef tuple taken_in
        action = self._look_up(signature, given, lengths)
        if action is None:
            taken_in = self._take_in(given)
            arguments = items_of(taken_in)
            if memcmp(arguments, given, self.count * sizeof(void*)):
                action = self._look_up(signature, arguments, lengths)
            while action is None:
                action = self._plan(signature, taken_in, lengths)
        if self.on_write is None:
            return action
        cdef void* target = signature.arrays[TARGET]
        if type(action) is Plan:
            if recording:
                recorded.append(action)
            result = (<Plan>action).run(signature, lengths, arguments, self.count)
        else:
            result = action(*as_tuple(arguments, self.count))
        if target and _is_borrowed(<cnp.ndarray>target):
            self.on_write(<object>target)
        if given[0] == <void*>None:
            return result
        return (<object>given[0], result[1]) if type(result) is tuple else <object>given[0]


cdef object _enter(Operator made, void** given, idx count):
    cdef Signature signature
    if count != made.count:
        raise TypeError(f"the operator takes {made.count} arguments")
    start_signature(&signature)
    try:
        return made._call(&signature, given)
    finally:
        release(&signature)


# A built-in function gets its arguments with no tuple around them, and so is the quickest to call.
cdef PyMethodDef entry_point = PyMethodDef(
    "operator", <PyCFunction><void*>_enter, METH_FASTCALL, NULL
)


def make_operator(planner, parameters):
    """Return a function that takes what `planner` takes; `parameters` are their names and `Role`s.

    If the first role has `on_write`, that argument is an `out`. The function then runs the plan,
    and returns `out`, or the new result if that is None, with any positions beside it. Otherwise it
    returns what `planner` did.
    """
    assert len(parameters) <= MOST_PARAMETERS
    cdef Operator made = Operator.__new__(Operator)
    made.planner, made.count = planner, len(parameters)
    made.on_write = parameters[0][1].on_write
    made.intakes = tuple([
        (k, name, role.intake, role.optional)
        for k, (name, role) in enumerate(parameters) if role.intake
    ])
    for k, (_, role) in enumerate(parameters):
        made.parameters[k] = Parameter(
            role.operand, role.number, role.literal, role.many, role.free, role.unsized,
            role.scalar,
        )
        made.has_free |= role.free or role.scalar
    return PyCFunction_NewEx(&entry_point, made, NULL)


def clear():
    global young_bytes
    young_bytes = 0
    young.clear()
    old.clear()
    recent[:] = [None] * RECENT


def usage():
    """Give the number of plans that are kept, and their bytes."""
    entries = {**old, **young}.values()
    return len(entries), sum([(<Entry>entry).nbytes for entry in entries])


def plans_of(call):
    """Make a call, and return the plans that it ran, for tests and for tuning."""
    global recording
    recording = True
    try:
        call()
        return list(recorded)
    finally:
        recording = False
        recorded.clear()
