"""The sampler on real pictures: a model that replays footage, and a judge that knows it."""
