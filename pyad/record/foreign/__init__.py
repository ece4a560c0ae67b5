"""Code and objects that pyad can't see into, and the checks that no derivative is lost in them.

    def f(x, buffer):                 # `buffer` is an `array.array`
        w = np.asarray(buffer)        # a view of its memory
        buffer[0] = 0.0               # compiled code writes that memory, out of pyad's sight
        return np.sum(w * x)          # refused: the tracer `w` has the old contents

Reading order:

- `untraced_frames`, `introspection`: what is guarded before code with no hooks gets to see it.
- `describe`, `text`: how a value that holds tracers is made real in each call.
- `reachability`: untraced code must not reach traced data.
- `foreign_objects`: the recorder's reads of such an object stay in order with the effects on it.
- `shared_memory`: a tracer and such an object must agree on an array that they share.
- `read_set`: an effect must not change what `f` reads.
- `text_taint`: differentiated data must not come back through text or a file.
"""
