"""A model's outputs by LiteRT's own kernels."""

from ai_edge_litert.interpreter import Interpreter, OpResolverType


def litert_outputs(data, input_sets):
    """For each set of inputs. None if LiteRT lacks one of the operators in that type."""
    try:
        return [_outputs(data, inputs) for inputs in input_sets]
    except (RuntimeError, ValueError):
        return None


def _outputs(data, inputs):
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
