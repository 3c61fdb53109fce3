"""The `optimizer` setting: how gradients become steps."""

from abc import abstractmethod
from typing import ClassVar

import optax

from ppo_jax.settings.declare import setting
from ppo_jax.settings.part import Part


class Optimizer(Part):
    """Subclass this and write `transform`. Gradients reach it clipped by `max_grad_norm`."""

    # True if it treats every number alike, whatever its array. It then runs on one flat vector.
    elementwise: ClassVar[bool] = False

    @abstractmethod
    def transform(self, learning_rate: float) -> optax.GradientTransformation:
        """Made anew for each update, with that update's rate; its state carries over.

        It gets the tree of parameters: `actor`, `critic`, `policy_head` and `value_head`.
        """


class Adam(Optimizer):
    """Adam, with the epsilon that is usual for PPO."""

    elementwise = True

    b1: float = setting(0.9, "Decay of the gradient's mean.", at_least=0, at_most=1)
    b2: float = setting(0.999, "Decay of its mean square.", at_least=0, at_most=1)
    eps: float = setting(1e-5, "Added to the root of that mean square.", at_least=0)

    def transform(self, learning_rate: float) -> optax.GradientTransformation:
        return optax.adam(learning_rate, self.b1, self.b2, self.eps)


class AdamW(Adam):
    """Adam with decoupled weight decay."""

    elementwise = True

    weight_decay: float = setting(0.01, "Times the learning rate, at each step.", at_least=0)

    def transform(self, learning_rate: float) -> optax.GradientTransformation:
        return optax.adamw(
            learning_rate, self.b1, self.b2, self.eps, weight_decay=self.weight_decay
        )


class SGD(Optimizer):
    """Plain gradient descent, with optional momentum."""

    elementwise = True

    momentum: float = setting(0.0, "Decay of the sum of gradients.", at_least=0, at_most=1)

    def transform(self, learning_rate: float) -> optax.GradientTransformation:
        return optax.sgd(learning_rate, self.momentum)


class RMSProp(Optimizer):
    """Divides each gradient by the root of its running mean square."""

    elementwise = True

    decay: float = setting(0.99, "Decay of the gradient's mean square.", at_least=0, at_most=1)
    eps: float = setting(1e-5, "Added to the root of that mean square.", at_least=0)

    def transform(self, learning_rate: float) -> optax.GradientTransformation:
        return optax.rmsprop(learning_rate, self.decay, self.eps, eps_in_sqrt=False)


class Muon(Optimizer):
    """Orthogonalised steps for every matrix, and Adam for biases and convolutions."""

    momentum: float = setting(0.95, "Decay of the sum of gradients.", at_least=0, at_most=1)

    def transform(self, learning_rate: float) -> optax.GradientTransformation:
        return optax.contrib.muon(learning_rate, beta=self.momentum)


BUILT_IN_OPTIMIZERS = {"adam": Adam, "adamw": AdamW, "sgd": SGD, "rmsprop": RMSProp, "muon": Muon}
