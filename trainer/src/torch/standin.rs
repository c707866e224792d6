//! Unit tests on the stand-in GPU, and the tests of its own strictness.

use std::{env, process::Command, thread};

use tch::Device;

use super::device;

const IS_INSIDE: &str = "ESPALIER_TEST_ON_THE_STAND_IN";

/// libtorch decides once whether it has CUDA. So the test runs again in a process of its own, which runs the body.
pub fn on_the_stand_in(body: impl FnOnce(Device)) {
    if env::var_os(IS_INSIDE).is_some() {
        device::load_cuda().expect("`make test` builds the stand-in");
        return body(Device::Cuda(0));
    }
    let program = env::current_exe().unwrap();
    let libtorch = program.ancestors().nth(3).unwrap().join("standin/torch");
    let mut again = Command::new(program);
    again.args(["--exact", thread::current().name().unwrap()]).env(IS_INSIDE, "1").env("LIBTORCH", libtorch);
    let output = again.env_remove("CUDA_VISIBLE_DEVICES").env("OMP_NUM_THREADS", "1").output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

/// The launches and the waits that `work` makes.
pub fn counted(work: impl FnOnce()) -> [i64; 2] {
    let read = || {
        let (mut counts, library) = ([0; 2], device::cuda_library().unwrap());
        // SAFETY: this is the signature in the stand-in's counts.cpp.
        let read = unsafe { library.get::<extern "C" fn(&mut [i64; 2])>(b"standin_counts") };
        read.unwrap()(&mut counts);
        counts
    };
    let before = read();
    work();
    let after = read();
    [0, 1].map(|at| after[at] - before[at])
}

mod tests {
    use tch::{Kind, Tensor};

    use super::*;
    use crate::torch::{Graph, copy_each, failures::trying, indices, numbers};

    fn ones(shape: &[i64], device: Device) -> Tensor {
        Tensor::ones(shape, (Kind::Float, device))
    }

    #[track_caller]
    fn assert_refused<T>(outcome: anyhow::Result<T>, cause: &str) {
        let said = outcome.err().map(|error| error.to_string());
        assert!(said.as_ref().is_some_and(|said| said.contains(cause)), "{said:?}");
    }

    #[test]
    fn it_refuses_mixed_devices_and_counts_launches_and_waits() {
        on_the_stand_in(|gpu| {
            let x = ones(&[4], gpu);
            assert_refused(trying(|| &x + ones(&[4], Device::Cpu)), "on the same device");
            assert_refused(trying(|| &x + ones(&[4], Device::Cuda(1))), "on cuda:1");
            assert_refused(trying(|| x.index_select(0, &Tensor::from_slice(&[0i64]))), "its index on cpu");
            assert_refused(trying(|| ones(&[4], Device::Cuda(2))), "invalid device");
            assert!(numbers(&Tensor::empty([1], (Kind::Float, gpu)))[0].is_nan());

            let (to, from) = ([ones(&[4], gpu), ones(&[9], gpu)], [ones(&[4], gpu), ones(&[9], gpu)]);
            assert_eq!(counted(|| copy_each(&to, &from)), [1, 0]);
            assert_eq!(
                counted(|| drop(x.view([2, 2]).tr().layer_norm([2], None::<Tensor>, None, 1e-5, false))),
                [1, 0]
            );
            assert_eq!(counted(|| drop(indices(0..9, gpu))), [1, 0]);
            assert_eq!(counted(|| drop(ones(&[4], Device::Cpu).to_device(gpu))), [1, 1]);
            assert_eq!(counted(|| _ = x.double_value(&[0])), [0, 1]);
            assert_eq!(counted(|| drop(x.nonzero())), [1, 1]);
        });
    }

    #[test]
    fn its_attention_is_fused_only_as_cudas_is_and_equals_the_cpus() {
        on_the_stand_in(|gpu| {
            let attend = |x: &Tensor, mask: &Tensor| {
                Tensor::scaled_dot_product_attention(x, x, x, Some(mask), 0.0, false, None, false)
            };
            let (x, mask) = (ones(&[2, 3, 8, 8], gpu), ones(&[2, 1, 8, 8], gpu));
            assert_eq!(counted(|| drop(attend(&x, &mask))), [1, 0]);
            assert!(counted(|| drop(attend(&x.narrow(3, 0, 6), &mask)))[0] > 5);
            assert_refused(trying(|| attend(&x.to_kind(Kind::BFloat16), &mask)), "mask must have the query's dtype");
            assert_refused(
                trying(|| attend(&ones(&[2, 3, 8, 10], gpu).narrow(3, 0, 8), &mask)),
                "query is not aligned",
            );
            assert_refused(trying(|| attend(&x, &ones(&[2, 1, 8, 16], gpu).narrow(3, 1, 8))), "mask is not aligned");

            let inputs = [[2, 3, 5, 8], [2, 1, 5, 5]].map(|shape| Tensor::randn(shape, (Kind::Float, Device::Cpu)));
            let [found, expected] = [gpu, Device::Cpu].map(|device| {
                let [x, mask] = inputs.each_ref().map(|input| input.to_device(device).detach().set_requires_grad(true));
                let loss = attend(&x, &mask).sin().sum(None);
                Tensor::run_backward(&[&loss], &[x, mask], false, false).into_iter().chain([loss])
            });
            assert!(
                found
                    .zip(expected)
                    .all(|(found, cpus)| found.to_device(Device::Cpu).allclose(&cpus, 1e-4, 1e-5, false))
            );
        });
    }

    #[test]
    fn a_capture_runs_nothing_refuses_waits_and_borrows_its_memory() {
        on_the_stand_in(|gpu| {
            let (mut x, y) = (ones(&[2], gpu), ones(&[2], gpu));
            let (graph, doubled) = Graph::capture(0, None, || x.g_add_(&y) * 2).unwrap();
            assert!(numbers(&x) == [1.0; 2] && numbers(&doubled)[0].is_nan());
            (0..2).for_each(|_| graph.replay().unwrap());
            assert_eq!([numbers(&x), numbers(&doubled)], [[3.0; 2], [6.0; 2]]);
            drop(y);
            assert_refused(graph.replay(), "has been freed");

            assert_refused(Graph::capture(0, None, || x.double_value(&[0])), "the host waits");
            assert_refused(Graph::capture(0, None, || x.nonzero()), "the host waits");
            assert_refused(Graph::capture(0, None, || indices(0..2, gpu)), "the host's memory");
            // The node that adds to a leaf's gradient keeps the stream on which it was made.
            let leaf = ones(&[2], gpu).set_requires_grad(true);
            let _earlier_pass = leaf.sin();
            assert_refused(Graph::capture(0, None, || leaf.cos().sum(None).backward()), "wait for each other");
            assert!(numbers(&x.dropout(0.5, true)).iter().all(|value| [0.0, 6.0].contains(value)));
        });
    }
}
