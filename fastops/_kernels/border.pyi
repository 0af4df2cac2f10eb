# Only other Cython modules use this one; see its .pxd.

__pyx_capi__: dict[str, object]
