//! Which arithmetic suits the work and the hardware.

use espalier_formats::run::Precision;
use espalier_libtorch::{Driver, Version};
use tch::Device;

use super::shim;

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    TrainingTransformer,
    TrainingRnng,
    Scoring,
    /// Measuring attention alone.
    Probing,
    /// A parser's trees, of which bf16 changes few.
    Annotating,
}

impl Work {
    pub fn trains(self) -> bool {
        matches!(self, Self::TrainingTransformer | Self::TrainingRnng)
    }

    /// Never `Auto`.
    pub(super) fn precision(self, asked: Precision, support: Support) -> Precision {
        match asked {
            Precision::Bf16 if self != Self::Probing => Precision::Bf16,
            // An RNNG's products are small, and each would need its operands converted.
            Precision::Auto if support.bf16 && matches!(self, Self::TrainingTransformer | Self::Annotating) => {
                Precision::Bf16
            }
            Precision::Auto | Precision::Tf32 if support.tf32 && self.trains() => Precision::Tf32,
            _ => Precision::F32,
        }
    }
}

/// What the device computes faster than f32.
#[derive(Clone, Copy)]
pub struct Support {
    pub bf16: bool,
    tf32: bool,
}

impl Support {
    pub fn of(device: Device) -> Self {
        const AMPERE: Version = Version(8, 0);
        let capability = |index: usize| Some(Driver::find()?.cards.get(index)?.capability);
        let tf32 = matches!(device, Device::Cuda(index) if capability(index) >= Some(AMPERE));
        Self { bf16: tf32 || device == Device::Cpu && shim::has_fast_bf16(), tf32 }
    }
}

#[cfg(test)]
mod tests {
    use super::{Precision::*, *};

    #[test]
    fn auto_takes_what_the_hardware_has_and_scores_stay_in_f32_unless_bf16_is_asked_for() {
        let devices = [(false, false), (true, false), (true, true)].map(|(bf16, tf32)| Support { bf16, tf32 });
        for (asked, work, expected) in [
            (Auto, Work::TrainingTransformer, [F32, Bf16, Bf16]),
            (Auto, Work::TrainingRnng, [F32, F32, Tf32]),
            (F32, Work::TrainingTransformer, [F32; 3]),
            (Tf32, Work::TrainingTransformer, [F32, F32, Tf32]),
            (Bf16, Work::TrainingRnng, [Bf16; 3]),
            (Auto, Work::Scoring, [F32; 3]),
            (Tf32, Work::Scoring, [F32; 3]),
            (Bf16, Work::Scoring, [Bf16; 3]),
            (Bf16, Work::Probing, [F32; 3]),
        ] {
            assert_eq!(devices.map(|support| work.precision(asked, support)), expected);
        }
    }
}
