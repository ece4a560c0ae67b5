"""The linear algebra of a stiff integrator's steps, as tracer code, and SciPy's own integrators.

    system = StiffSystem(rates, t, y, Hint())  # traces `rates`, and finds its Jacobian's pattern
    changes = system.with_derivative(t, h, y, changes, iterations)  # of a step that has been solved

Reading order: `jacobians`, `factors`, `collocation`. `real_steps` stands alone.
"""
