"""The published best size of a sigmoid network. No closed form for its error has been verified."""

from tutee.plasticity.options import OWN_DATA
from tutee.plasticity.theory import formulae
from tutee.plasticity.theory.base import PLAIN_RULE, Findings, Question, Theory


class SigmoidTheory(Theory):
    """Eq. S.23, for students that are expanded from one base network."""

    scope = PLAIN_RULE.plus('network = "sigmoid"', *OWN_DATA)

    def findings(self, question: Question) -> Findings:
        rule, base = self.rule, self.parts.base_synapses
        optima = {"published_optimal_synapses": formulae.published_sigmoid_optimum(rule, base)}
        if (C := question.curvature_ratio) is not None:
            optima["curvature_optimal_synapses"] = formulae.sigmoid_optimum_given(rule, C, base)
        return Findings(self.attainable(optima), doubts=self.failed_assumptions())
