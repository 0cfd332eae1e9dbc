import * as headgate from "headgate";
import { scenario } from "./scenario.js";

scenario(headgate).then((report) => console.log(JSON.stringify(report)));
