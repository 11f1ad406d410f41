"""Algorithm 1 written out as three separate passes. It shares no code with the pack."""

import comfy.samplers
import comfy.utils
import torch
import torch.nn.functional as F


def blur(pictures, factor=2.5):
    *_, height, width = pictures.shape
    planes = pictures.reshape(1, -1, height, width)
    for size in (max(1, round(height / factor)), max(1, round(width / factor))), (height, width):
        planes = F.interpolate(planes, size, mode="bilinear", antialias=True, align_corners=False)
    return planes.reshape(pictures.shape)


def edited(conditioning, key, change):
    return [[text, values | {key: change(values[key])}] for text, values in conditioning]


def blur_part(tensor, index):
    soft = tensor.clone()
    soft[index] = blur(tensor[index])
    return soft


class LiteralGuider(comfy.samplers.CFGGuider):
    """`soft` is the same job with its image blurred by hand; `window` lists the sigmas to use it.

    With `grounded=False` the sharp image takes no part in the window.
    """

    def __init__(self, job, soft, cfg, window, sharp_negative=None, grounded=True):
        super().__init__(job.model)
        self.set_cfg(cfg)
        self.inner_set_conds(
            {
                "positive": job.positive,
                "negative": job.negative,
                "soft_positive": soft.positive,
                "soft_negative": soft.negative,
                "sharp_negative": sharp_negative or job.negative,
            }
        )
        self.job, self.soft, self.window, self.grounded = job, soft, window, grounded

    def inner_sample(self, noise, latent, device, sampler, sigmas, mask, *args, **kwargs):
        self.mask = mask
        return super().inner_sample(noise, latent, device, sampler, sigmas, mask, *args, **kwargs)

    def placed(self, job, x, sigma):
        samples = job.latent["samples"]
        if samples.is_nested:
            samples, _ = comfy.utils.pack_latents(samples.unbind())
        latent = self.inner_model.process_latent_in(samples)
        return self.inner_model.scale_latent_inpaint(sigma=sigma, noise=x, latent_image=latent)

    def predict_noise(self, x, sigma, model_options=None, seed=None):
        if not torch.isclose(self.window, sigma[0]).any():
            return super().predict_noise(x, sigma, model_options, seed)
        soft_x = x
        if self.mask is not None:
            free = x - (1 - self.mask) * self.placed(self.job, x, sigma)
            soft_x = free + (1 - self.mask) * self.placed(self.soft, x, sigma)

        sampling = self.inner_model.model_sampling
        zero, one = torch.zeros_like(x), torch.ones_like(x)

        def velocity(name, noisy):
            (denoised,) = comfy.samplers.calc_cond_batch(
                self.inner_model, [self.conds[name]], noisy, sigma, model_options
            )
            at_rest = sampling.calculate_denoised(sigma, zero, noisy)
            return (denoised - at_rest) / sampling.calculate_denoised(sigma, one, zero)

        steered = velocity("soft_positive", soft_x)
        if self.job.negative:
            soft_uncond = velocity("soft_negative", soft_x)
            ground = velocity("sharp_negative", x) if self.grounded else soft_uncond
            steered = ground + self.cfg * (steered - soft_uncond)
        return sampling.calculate_denoised(sigma, steered, x)
