import jax
import jax.numpy as jnp

@jax.custom_vjp
def product(inputs: jax.Array, kernel: jax.Array) -> jax.Array:
    return inputs @ kernel

def _f(x, w):
    return x @ w, (x, w)

def _b(res, g):
    x, w = res
    if w.shape[1] < w.shape[0]:
        dw = jax.lax.optimization_barrier(g.T @ x).T
    else:
        dw = x.T @ g
    return g @ w.T, dw
product.defvjp(_f, _b)
