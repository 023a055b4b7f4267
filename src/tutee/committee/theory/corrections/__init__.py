"""The 1/N corrections along the N → ∞ path: the state has mean a⁰ + m/N and covariance S/N.

With f the drift, L its Jacobian, and Γ and H from `sources`,

    dS/dα = L S + S Lᵀ + Γ
    dm/dα = L m + ½ (S:∂²) f − ½ df/dα + H

These are Barber, Saad and Sollich's eqs. (12) and (13), carried to any η. The term −½ df/dα
accounts for steps being discrete. `exact`, `nodes` and `probes` are three ways to solve them.
"""
