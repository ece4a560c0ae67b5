"""The public operators. Each is a transform from `Plan` to `Plan`, and a thin class over an engine.

>>> pyad.prepare_pushforward(lambda t: t * t, 3.0).pushforward(3.0, tangent=1.0)
6.0

Reading order: `prep`, `pushforwards` (the shortest), `pullbacks`, `gradients`, `jacobians`,
`hessians`, `replay`, `same_point`, `one_shot`, `rules`, `source`, `stopping`, `nested`.
"""
