//! What a user asks to compute on.

use std::str::FromStr;

use espalier_syntax::choice;

choice!(
    #[derive(Default)]
    Precision {
        #[default]
        Auto,
        F32,
        Tf32,
        Bf16
    }
);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DeviceChoice {
    #[default]
    Auto,
    Cpu,
    /// With no number, the processes of a machine take its GPUs in turn.
    Cuda(Option<usize>),
    Mps,
}

impl FromStr for DeviceChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbered = text.strip_prefix("cuda:").and_then(|index| index.parse().ok());
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "mps" => Ok(Self::Mps),
            _ if text == "cuda" || numbered.is_some() => Ok(Self::Cuda(numbered)),
            _ => Err("choose auto, cpu, cuda, cuda:N or mps"),
        }
    }
}
