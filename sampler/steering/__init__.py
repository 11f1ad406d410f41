"""Set the Motion: finish the plain take, measure it, and act in one of three ways if it is off.

A real model is assumed to mend nothing late, so nothing enters a latent at a low noise level.

1. `levers`: another take, with another seed or other strengths of DyMoS and ALG.
2. `reference`: another take, which follows a crude clip in its first steps.
3. `finish`: the repair's retime and lock, of frames that the model made.

`goal` says how far a take is from the settings, `limits` which ways a job rules out, `loop` which
way is next, and `takes` which take is delivered. `run` is the entry for both nodes.
"""
