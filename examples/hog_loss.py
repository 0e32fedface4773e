"""HOG as a PyTorch loss: recover a digit from its descriptor, by descent on the pixels.

python examples/hog_loss.py recovered.png
"""

import sys

import torch
from PIL import Image

import accel
from accel.features import direction_histograms, hog


def descriptor(images):
    # HOG's bins are steps, so only the lengths of gradients carry a derivative. The direction
    # histograms also turn a gradient.
    hard = hog(images, pixels_per_cell=(4, 4), cells_per_block=(2, 2), block_norm="L2")
    soft = direction_histograms(images, grid=(14, 14), deskew=False)
    return torch.cat([hard / 6, soft], dim=-1)


torch.manual_seed(0)
digit = torch.tensor(accel.load_mnist().test_images[0] / 255, dtype=torch.float32)
wanted = descriptor(digit)
pixels = (0.1 * torch.rand(28, 28)).requires_grad_()
optimiser = torch.optim.Adam([pixels], lr=0.02)
for step in range(201):
    optimiser.zero_grad()
    loss = (descriptor(pixels) - wanted).square().sum()
    loss.backward()
    optimiser.step()
    with torch.no_grad():
        pixels.clamp_(0, 1)
    if step % 50 == 0:
        print(f"step {step}: loss {loss.item():.3f}")

found = pixels.detach() / pixels.detach().max()
correlation = torch.corrcoef(torch.stack([found, digit]).flatten(1))[0, 1]
print(f"correlation with the digit: {correlation:.2f}")
if len(sys.argv) > 1:
    Image.fromarray((255 * torch.hstack([digit, found])).byte().numpy()).save(sys.argv[1])
